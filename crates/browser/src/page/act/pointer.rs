//! Implements the actions that point at something.

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::page::{Button, CallError, Error};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::effects::Expected;
use crate::page::PagesGuard;
use crate::page::check_range;
use crate::page::element::{Element, Point};
use crate::page::tabs::AttachedTab;

/// The farthest that a wheel turns or a drag goes, in pixels.
const MAX_DISTANCE: f64 = 10_000_000.0;

/// How much of the viewport a scroll without a distance moves.
const SCREENFUL: f64 = 0.85;

/// What an action points at: a ref or a selector, or else a point.
#[derive(Clone, Copy)]
pub(super) struct PointerTarget<'a> {
    pub name: Option<&'a str>,
    pub x: Option<f64>,
    pub y: Option<f64>,
}

/// A drag onto the element `to`, or else by `dx` and `dy`.
pub(super) struct Drag<'a> {
    pub from: PointerTarget<'a>,
    pub to: Option<&'a str>,
    pub dx: Option<f64>,
    pub dy: Option<f64>,
    /// How long the button is held before the pointer moves.
    pub delay: Duration,
}

impl PointerTarget<'_> {
    fn is_given(self) -> bool {
        self.name.is_some() || self.x.or(self.y).is_some()
    }
}

impl PagesGuard<'_> {
    /// Moves the pointer onto an element once it is ready, or to a point.
    pub(super) async fn point_at(
        &mut self,
        tab: &AttachedTab,
        target: PointerTarget<'_>,
        enabled: bool,
        deadline: Instant,
    ) -> Result<(), Error> {
        if let PointerTarget { name: Some(name), x: None, y: None } = target {
            let element = self.element(name).await?;
            if self.agent.input.is_holding_button() {
                let point = self.drop_point(&element, deadline).await?;
                self.move_pointer(tab, point).await?;
            } else {
                self.move_to(tab, &element, enabled, deadline).await?;
                self.agent.expected = Some(Expected::Reaction(element));
            }
        } else {
            let point = self.point_in_viewport(tab, target).await?;
            self.move_pointer(tab, point).await?;
        }
        self.agent.has_acted = true;
        Ok(())
    }

    /// Works like [`point_at`](Self::point_at), but leaves the pointer where it is without a target.
    pub(super) async fn point_at_any(
        &mut self,
        tab: &AttachedTab,
        target: PointerTarget<'_>,
        deadline: Instant,
    ) -> Result<(), Error> {
        if target.is_given() { self.point_at(tab, target, true, deadline).await } else { Ok(()) }
    }

    pub(super) async fn scroll(
        &mut self,
        tab: &AttachedTab,
        target: PointerTarget<'_>,
        dx: Option<f64>,
        dy: Option<f64>,
    ) -> Result<(), Error> {
        let has_distance = dx.or(dy).is_some();
        let across = distance("dx", dx)?;
        let down = if has_distance {
            distance("dy", dy)?
        } else {
            self.viewport(tab).await?.y * SCREENFUL
        };
        let top = self.top(tab).await?;
        let mut inner = None;
        let point = if let PointerTarget { name: Some(name), x: None, y: None } = target {
            let element = self.element(name).await?;
            match self.locate(&element, false).await? {
                Ok((own, outer)) if has_distance => {
                    inner = element.document.parent.is_some().then_some((element.document, own));
                    outer
                }
                // An element that is covered or moving has still come into view.
                Err(problem)
                    if has_distance
                        || problem.contains("not visible")
                        || problem.contains("outside the viewport") =>
                {
                    return Err(element.not_actionable(&problem));
                }
                _ => return Ok(()),
            }
        } else if target.is_given() {
            let point = self.point_in_viewport(tab, target).await?;
            self.move_pointer(tab, point).await?;
            point
        } else {
            let is_sideways = across.abs() > down.abs();
            let point = self.call_reader(&top, "wheelPoint", json!([is_sideways])).await?;
            serde_json::from_value(point).map_err(CallError::from)?
        };

        let mut documents = Vec::new();
        let mut is_measurable = false;
        for (document, point) in inner.into_iter().chain([(top, point)]) {
            is_measurable |=
                self.call_reader(&document, "watchScrolling", json!([point])).await? == true;
            documents.push(Arc::clone(&document));
        }
        self.agent.expected = Some(Expected::Scrolling { documents, is_measurable });
        self.wheel(tab, point, across, down).await
    }

    pub(super) async fn drag(
        &mut self,
        tab: &AttachedTab,
        Drag { from, to, dx, dy, delay }: Drag<'_>,
        deadline: Instant,
    ) -> Result<(), Error> {
        if to.is_some() == dx.or(dy).is_some() {
            return Err(Error::Invalid("give either to_ref, or dx and dy".into()));
        }
        let across = distance("dx", dx)?;
        let down = distance("dy", dy)?;
        let target = match to {
            Some(name) => Some(self.element(name).await?),
            None => None,
        };
        // Nothing is picked up before it is known to have somewhere to go.
        if let Some(target) = &target {
            self.query_until_ready(target, "facts", Value::Null, deadline).await?;
        }
        self.point_at(tab, from, true, deadline).await?;
        let start = self.agent.input.pointer;
        self.press_button(tab, Button::Left).await?;
        sleep(delay).await;
        // A small move is what makes a page show where to drop.
        self.step_pointer(tab, Point { x: start.x + 5.0, ..start }).await?;
        let end = match &target {
            None => Ok(Point { x: start.x + across, y: start.y + down }),
            Some(target) => self.drop_point(target, deadline).await,
        };
        self.move_pointer(tab, *end.as_ref().unwrap_or(&start)).await?;
        self.release_button(tab, Button::Left).await?;
        end.map(drop)
    }

    /// Returns the viewport's width and height.
    pub(in crate::page) async fn viewport(&self, tab: &AttachedTab) -> Result<Point, Error> {
        let metrics = self.call(&tab.session, "Page.getLayoutMetrics", json!({})).await?;
        let side = |name| metrics["cssLayoutViewport"][name].as_f64().unwrap_or(0.0);
        Ok(Point { x: side("clientWidth"), y: side("clientHeight") })
    }

    /// What is being dragged may itself cover the target, so only the target's box counts.
    async fn drop_point(&mut self, target: &Element, deadline: Instant) -> Result<Point, Error> {
        let middle = self.query_until_ready(target, "middle", Value::Null, deadline).await?;
        let point = self.map_to_top_frame(target, "outOfFrame", middle).await?;
        let point = point.map_err(|problem| target.not_actionable(&problem))?;
        Ok(serde_json::from_value(point).map_err(CallError::from)?)
    }

    async fn point_in_viewport(
        &self,
        tab: &AttachedTab,
        target: PointerTarget<'_>,
    ) -> Result<Point, Error> {
        let PointerTarget { name: None, x: Some(x), y: Some(y) } = target else {
            return Err(Error::Invalid("give either ref, or both x and y".into()));
        };
        let size = self.viewport(tab).await?;
        Ok(Point { x: check_range("x", x, 0.0, size.x)?, y: check_range("y", y, 0.0, size.y)? })
    }
}

fn distance(name: &str, pixels: Option<f64>) -> Result<f64, Error> {
    check_range(name, pixels.unwrap_or(0.0), -MAX_DISTANCE, MAX_DISTANCE)
}
