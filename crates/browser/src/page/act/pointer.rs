//! Actions that point at something.

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::page::element::{self, Point};
use crate::page::error::within;
use crate::page::tabs::Tab;
use crate::page::{Error, Turn};

/// The farthest that a wheel turns or a drag goes, in pixels.
const MAX_DISTANCE: f64 = 10_000_000.0;

/// How much of the viewport a scroll without a distance moves.
const SCREENFUL: f64 = 0.85;

/// A ref, or two numbers.
type Place<'a> = (&'a Option<String>, Option<f64>, Option<f64>);

impl Turn<'_> {
    /// Moves the pointer onto an element once it is ready, or to a point.
    pub(super) async fn point_at(
        &mut self,
        tab: &Tab,
        place: Place<'_>,
        enabled: bool,
        deadline: Instant,
    ) -> Result<Point, Error> {
        let point = match place {
            (Some(name), None, None) => {
                let element = self.element(name).await?;
                self.reach(tab, &element, enabled, deadline).await?
            }
            (None, Some(x), Some(y)) => {
                let size = self.viewport(tab).await?;
                let point =
                    Point { x: within("x", x, 0.0, size.x)?, y: within("y", y, 0.0, size.y)? };
                self.move_pointer(tab, point, 0).await.map(|()| point)?
            }
            _ => return Err(Error::Invalid("give either ref, or both x and y".into())),
        };
        self.memory.has_acted = true;
        Ok(point)
    }

    pub(super) async fn scroll(
        &mut self,
        tab: &Tab,
        name: Option<&str>,
        dx: Option<f64>,
        dy: Option<f64>,
    ) -> Result<(), Error> {
        let (across, down) = (distance("dx", dx)?, distance("dy", dy)?);
        let Some(name) = name else {
            let down =
                if dx.or(dy).is_none() { self.viewport(tab).await?.y * SCREENFUL } else { down };
            let top = self.top(tab).await?;
            let point = self.ask(&top, "wheelPoint", json!([])).await?;
            let point = serde_json::from_value(point).map_err(crate::CallError::from)?;
            return self.wheel(tab, point, across, down).await;
        };
        let element = self.element(name).await?;
        match self.locate(&element, false).await? {
            Ok((_, point)) if dx.or(dy).is_some() => self.wheel(tab, point, across, down).await,
            Err(problem) if dx.or(dy).is_some() || problem.contains("not visible") => {
                Err(Error::NotActionable(element.complaint(&problem)))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn drag(
        &mut self,
        tab: &Tab,
        from: Place<'_>,
        (to, dx, dy): Place<'_>,
        deadline: Instant,
    ) -> Result<(), Error> {
        if to.is_some() == dx.or(dy).is_some() {
            return Err(Error::Invalid("give either to_ref, or dx and dy".into()));
        }
        let (across, down) = (distance("dx", dx)?, distance("dy", dy)?);
        let target = match to {
            Some(name) => Some(self.element(name).await?),
            None => None,
        };
        // Nothing is picked up before it is known to have somewhere to go.
        if let Some(target) = &target {
            self.insist(target, "facts", Value::Null, deadline).await?;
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
        let middle = self.insist(target, "middle", Value::Null, deadline).await?;
        let point = self.carry_out(target, "outOfFrame", middle).await?;
        let point = point.map_err(|problem| Error::NotActionable(target.complaint(&problem)))?;
        Ok(serde_json::from_value(point).map_err(crate::CallError::from)?)
    }

    async fn viewport(&self, tab: &Tab) -> Result<Point, Error> {
        let metrics = self.call(&tab.session, "Page.getLayoutMetrics", json!({})).await?;
        let side = |name| metrics["cssLayoutViewport"][name].as_f64().unwrap_or(0.0);
        Ok(Point { x: side("clientWidth"), y: side("clientHeight") })
    }
}

fn distance(name: &str, pixels: Option<f64>) -> Result<f64, Error> {
    within(name, pixels.unwrap_or(0.0), -MAX_DISTANCE, MAX_DISTANCE)
}
