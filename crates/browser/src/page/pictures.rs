//! Screenshots and PDFs. Their bytes are passed on, and never decoded on the host.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::within;
use super::line::{IN_VIEW, OPERABLE};
use super::model::{Bounds, ScreenshotQuery};
use super::tabs::Tab;
use super::{Error, Pages, READ_TIMEOUT, Turn};
use crate::CallError;

/// The longest side that Chromium draws in one piece, in pixels.
const MAX_SIDE: f64 = 16_384.0;
const MAX_LABELS: usize = 2000;

impl Pages {
    /// A picture of the current tab.
    pub async fn screenshot(&self, query: &ScreenshotQuery) -> Result<Vec<u8>, Error> {
        let scale = within("scale", query.scale.unwrap_or(1.0), 0.05, 4.0)?;
        let mut turn = self.turn().await?;
        let element = match &query.reference {
            Some(_) if query.full_page => {
                return Err(Error::Invalid("give either ref or full_page".into()));
            }
            Some(name) => Some(turn.element(name).await?),
            None => None,
        };
        let tab = turn.tab().await?;
        let take = async {
            let area = turn.area(&tab, element.as_ref(), query.full_page).await?;
            if area.width.max(area.height) * scale > MAX_SIDE {
                let fits = (MAX_SIDE / area.width.max(area.height) * 100.0).floor() / 100.0;
                return Err(Error::Invalid(format!(
                    "a side would be over {MAX_SIDE} pixels; use scale={fits} or less"
                )));
            }
            if query.refs {
                turn.draw_refs(&tab, query.full_page).await?;
            }
            let clip = json!({"x": area.x, "y": area.y, "width": area.width, "height": area.height, "scale": scale});
            let beyond = query.full_page || element.is_some();
            let params =
                json!({"format": query.format, "clip": clip, "captureBeyondViewport": beyond});
            let picture = turn.call(&tab.session, "Page.captureScreenshot", params).await;
            if query.refs {
                let top = turn.top(&tab).await?;
                turn.ask(&top, "label", json!([[]])).await?;
            }
            decode(picture?).await
        };
        self.within(READ_TIMEOUT, self.watching(&tab.id, take)).await
    }

    /// The current tab, printed.
    pub async fn pdf(&self) -> Result<Vec<u8>, Error> {
        let mut turn = self.turn().await?;
        let tab = turn.tab().await?;
        let print = turn.call(&tab.session, "Page.printToPDF", json!({"printBackground": true}));
        decode(self.within(2 * READ_TIMEOUT, self.watching(&tab.id, print)).await?).await
    }
}

impl Turn<'_> {
    /// The part of the document to draw.
    async fn area(
        &mut self,
        tab: &Tab,
        element: Option<&super::element::Element>,
        whole: bool,
    ) -> Result<Bounds, Error> {
        let mut part = None;
        if let Some(element) = element {
            let hidden = |problem: String| Error::NotActionable(element.complaint(&problem));
            let own = self.about(element, "bounds", Value::Null).await?.map_err(hidden)?;
            let corner =
                self.carry_out(element, "outOfFrame", own.clone()).await?.map_err(hidden)?;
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

    async fn draw_refs(&mut self, tab: &Tab, whole: bool) -> Result<(), Error> {
        let page = self.capture(tab, true).await?;
        let shown =
            page.lines.iter().filter(|line| line.has(OPERABLE) && (whole || line.has(IN_VIEW)));
        let label = |line: &super::line::Line| {
            let Bounds { x, y, width, height } = line.bounds?;
            Some(json!([format!("e{}", line.reference), x, y, width, height]))
        };
        let labels: Vec<_> = shown.filter_map(label).take(MAX_LABELS).collect();
        self.ask(&page.top, "label", json!([labels])).await.map(drop)
    }
}

pub async fn decode(answer: Value) -> Result<Vec<u8>, Error> {
    let decode = move || BASE64_STANDARD.decode(answer["data"].as_str()?).ok();
    let bytes = tokio::task::spawn_blocking(decode).await.ok().flatten();
    Ok(bytes.ok_or_else(|| CallError::Refused("it sent no picture".into()))?)
}
