//! Takes screenshots and prints PDFs. Their bytes are passed on, and never decoded on the host.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::page::{Bounds, CallError, Error, ScreenshotQuery};
use serde::Deserialize;
use serde_json::{Value, json};

use super::check_range;
use super::line::{IN_VIEW, OPERABLE};
use super::tabs::AttachedTab;
use super::{Pages, PagesGuard, READ_TIMEOUT};

/// The longest side that Chromium draws in one piece, in pixels.
const MAX_SIDE: f64 = 16_384.0;
const MAX_LABELS: usize = 2000;

impl Pages {
    /// Takes a screenshot of the current tab.
    pub async fn screenshot(&self, query: &ScreenshotQuery) -> Result<Vec<u8>, Error> {
        let scale = check_range("scale", query.scale.unwrap_or(1.0), 0.05, 4.0)?;
        let mut guard = self.lock().await?;
        let element = match &query.reference {
            Some(_) if query.full_page => {
                return Err(Error::Invalid("give either ref or full_page".into()));
            }
            Some(name) => Some(guard.element(name).await?),
            None => None,
        };
        let tab = guard.tab().await?;
        let take = async {
            let area = guard.area(&tab, element.as_ref(), query.full_page).await?;
            if area.width.max(area.height) * scale > MAX_SIDE {
                let fits = (MAX_SIDE / area.width.max(area.height) * 100.0).floor() / 100.0;
                return Err(Error::Invalid(format!(
                    "a side would be over {MAX_SIDE} pixels; use scale={fits} or less"
                )));
            }
            if query.refs {
                guard.draw_refs(&tab, query.full_page).await?;
            }
            let clip = json!({"x": area.x, "y": area.y, "width": area.width, "height": area.height, "scale": scale});
            let beyond = query.full_page || element.is_some();
            let params =
                json!({"format": query.format, "clip": clip, "captureBeyondViewport": beyond});
            let picture = guard.call(&tab.session, "Page.captureScreenshot", params).await;
            if query.refs {
                let top = guard.top(&tab).await?;
                guard.call_reader(&top, "label", json!([[]])).await?;
            }
            decode(picture?).await
        };
        self.within(READ_TIMEOUT, self.unless_blocked(&tab.id, take)).await
    }

    /// Prints the current tab as a PDF.
    pub async fn pdf(&self) -> Result<Vec<u8>, Error> {
        let mut guard = self.lock().await?;
        let tab = guard.tab().await?;
        let print = guard.call(&tab.session, "Page.printToPDF", json!({"printBackground": true}));
        decode(self.within(2 * READ_TIMEOUT, self.unless_blocked(&tab.id, print)).await?).await
    }
}

impl PagesGuard<'_> {
    /// Returns the part of the document to draw.
    async fn area(
        &mut self,
        tab: &AttachedTab,
        element: Option<&super::element::Element>,
        whole: bool,
    ) -> Result<Bounds, Error> {
        let mut part = None;
        if let Some(element) = element {
            let hidden = |problem: String| Error::NotActionable(element.describe_problem(&problem));
            let own = self.query(element, "bounds", Value::Null).await?.map_err(hidden)?;
            let corner =
                self.map_to_top_frame(element, "outOfFrame", own.clone()).await?.map_err(hidden)?;
            let bounds = json!({"x": corner["x"], "y": corner["y"], "width": own["width"], "height": own["height"]});
            part = Some(Bounds::deserialize(bounds).map_err(CallError::from)?);
        }
        let metrics = self.call(&tab.session, "Page.getLayoutMetrics", json!({})).await?;
        let view = |name: &str| metrics["cssVisualViewport"][name].as_f64().unwrap_or(0.0);
        let part = part.unwrap_or(Bounds {
            x: 0.0,
            y: 0.0,
            width: view("clientWidth"),
            height: view("clientHeight"),
        });
        match whole {
            true => Ok(Bounds::deserialize(&metrics["cssContentSize"]).map_err(CallError::from)?),
            false => Ok(Bounds { x: part.x + view("pageX"), y: part.y + view("pageY"), ..part }),
        }
    }

    async fn draw_refs(&mut self, tab: &AttachedTab, whole: bool) -> Result<(), Error> {
        let page = self.capture(tab, true).await?;
        let shown =
            page.lines.iter().filter(|line| line.has(OPERABLE) && (whole || line.has(IN_VIEW)));
        let label = |line: &super::line::Line| {
            let Bounds { x, y, width, height } = line.bounds?;
            Some(json!([format!("e{}", line.reference), x, y, width, height]))
        };
        let labels: Vec<_> = shown.filter_map(label).take(MAX_LABELS).collect();
        self.call_reader(&page.top, "label", json!([labels])).await.map(drop)
    }
}

pub async fn decode(answer: Value) -> Result<Vec<u8>, Error> {
    let decode = move || BASE64_STANDARD.decode(answer["data"].as_str()?).ok();
    let bytes = tokio::task::spawn_blocking(decode).await.ok().flatten();
    Ok(bytes.ok_or_else(|| CallError::Refused("it sent no picture".into()))?)
}
