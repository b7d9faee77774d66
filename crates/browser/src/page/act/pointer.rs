//! Implements the actions that point at something.

use glovebox_api::page::{CallError, Error};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::page::PagesGuard;
use crate::page::check_range;
use crate::page::element::{self, Point};
use crate::page::tabs::AttachedTab;

/// The farthest that a wheel turns or a drag goes, in pixels.
const MAX_DISTANCE: f64 = 10_000_000.0;

/// How much of the viewport a scroll without a distance moves.
const SCREENFUL: f64 = 0.85;

/// What an action points at: a ref or a selector, or else a point.
pub(super) struct PointerTarget<'a> {
    pub name: Option<&'a str>,
    pub x: Option<f64>,
    pub y: Option<f64>,
}

impl PagesGuard<'_> {
    /// Moves the pointer onto an element once it is ready, or to a point.
    pub(super) async fn point_at(
        &mut self,
        tab: &AttachedTab,
        target: PointerTarget<'_>,
        enabled: bool,
        deadline: Instant,
    ) -> Result<Point, Error> {
        let point = match (target.name, target.x, target.y) {
            (Some(name), None, None) => {
                let element = self.element(name).await?;
                self.move_to(tab, &element, enabled, deadline).await?
            }
            (None, Some(x), Some(y)) => {
                let size = self.viewport(tab).await?;
                let point = Point {
                    x: check_range("x", x, 0.0, size.x)?,
                    y: check_range("y", y, 0.0, size.y)?,
                };
                self.move_pointer(tab, point, 0).await.map(|()| point)?
            }
            _ => return Err(Error::Invalid("give either ref, or both x and y".into())),
        };
        self.agent.has_acted = true;
        Ok(point)
    }

    pub(super) async fn scroll(
        &mut self,
        tab: &AttachedTab,
        name: Option<&str>,
        dx: Option<f64>,
        dy: Option<f64>,
    ) -> Result<(), Error> {
        let across = distance("dx", dx)?;
        let down = distance("dy", dy)?;
        let Some(name) = name else {
            let down =
                if dx.or(dy).is_none() { self.viewport(tab).await?.y * SCREENFUL } else { down };
            let top = self.top(tab).await?;
            let point = self.call_reader(&top, "wheelPoint", json!([])).await?;
            let point = serde_json::from_value(point).map_err(CallError::from)?;
            return self.wheel(tab, point, across, down).await;
        };
        let element = self.element(name).await?;
        match self.locate(&element, false).await? {
            Ok((_, point)) if dx.or(dy).is_some() => self.wheel(tab, point, across, down).await,
            Err(problem) if dx.or(dy).is_some() || problem.contains("not visible") => {
                Err(Error::NotActionable(element.describe_problem(&problem)))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn drag(
        &mut self,
        tab: &AttachedTab,
        from: PointerTarget<'_>,
        to: Option<&str>,
        dx: Option<f64>,
        dy: Option<f64>,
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
        let start = self.point_at(tab, from, true, deadline).await?;
        self.begin_drag(tab, start).await?;
        let end = match &target {
            None => Ok(Point { x: start.x + across, y: start.y + down }),
            Some(target) => self.drop_point(target, deadline).await,
        };
        self.end_drag(tab, start, *end.as_ref().unwrap_or(&start)).await?;
        end.map(drop)
    }

    /// What is being dragged may itself cover the target, so only the target's box counts.
    async fn drop_point(
        &mut self,
        target: &element::Element,
        deadline: Instant,
    ) -> Result<Point, Error> {
        let middle = self.query_until_ready(target, "middle", Value::Null, deadline).await?;
        let point = self.map_to_top_frame(target, "outOfFrame", middle).await?;
        let point =
            point.map_err(|problem| Error::NotActionable(target.describe_problem(&problem)))?;
        Ok(serde_json::from_value(point).map_err(CallError::from)?)
    }

    async fn viewport(&self, tab: &AttachedTab) -> Result<Point, Error> {
        let metrics = self.call(&tab.session, "Page.getLayoutMetrics", json!({})).await?;
        let side = |name| metrics["cssLayoutViewport"][name].as_f64().unwrap_or(0.0);
        Ok(Point { x: side("clientWidth"), y: side("clientHeight") })
    }
}

fn distance(name: &str, pixels: Option<f64>) -> Result<f64, Error> {
    check_range(name, pixels.unwrap_or(0.0), -MAX_DISTANCE, MAX_DISTANCE)
}
