//! Takes screenshots and prints PDFs. Their bytes are passed on, and never decoded on the host.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::page::{Bounds, CallError, Error, ImageFormat, ScreenshotQuery};
use serde::Deserialize;
use serde_json::{Value, json};

use super::check_range;
use super::element::{Element, Point};
use super::fitting::{self, Plan};
use super::line::{IN_VIEW, OPERABLE};
use super::tabs::AttachedTab;
use super::{Pages, PagesGuard, READ_TIMEOUT};

/// The longest side that Chromium draws in one piece, in pixels.
const MAX_SIDE: f64 = 16_384.0;
const MAX_LABELS: usize = 2000;

/// The most parts that a picture of an element in a scrolling pane is joined from.
const MAX_PARTS: usize = 200;

/// Pictures that are each within models' limits on size.
pub struct FittedPictures {
    /// The pictures, from the top down.
    pub pictures: Vec<Vec<u8>>,
    /// The pictures' pixels for each CSS pixel.
    pub scale: f64,
    /// How many CSS pixels at the bottom are in no picture.
    pub left_out: f64,
}

/// The viewport, as a computer-use model is shown it.
#[derive(Clone, Copy, Debug)]
pub struct Screen {
    /// The viewport's width and height, in CSS pixels.
    pub size: Point,
    /// The screenshot's pixels for each CSS pixel.
    pub scale: f64,
    /// Where the pointer is in the viewport.
    pub pointer: Point,
    /// This is set while a dialog blocks the page.
    pub has_dialog: bool,
}

/// One picture to take.
#[derive(Clone, Copy)]
struct Shot {
    area: Bounds,
    /// The picture's pixels for each CSS pixel.
    scale: f64,
    format: ImageFormat,
    has_refs: bool,
}

/// What a screenshot is of.
struct Subject {
    /// Its place in the document, in CSS pixels.
    area: Bounds,
    /// The device's pixels for each CSS pixel.
    density: f64,
    /// The element, if a scrolling pane shows only a part of it at a time.
    clipped: Option<Element>,
    reaches_beyond_viewport: bool,
}

impl Pages {
    /// Takes a screenshot of the current tab.
    pub async fn screenshot(&self, query: &ScreenshotQuery) -> Result<Vec<u8>, Error> {
        let whole = |area: Bounds, density: f64, scale: f64| {
            let longest = area.width.max(area.height);
            if longest * scale > MAX_SIDE {
                let fits = (MAX_SIDE / longest * 100.0).floor() / 100.0;
                return Err(Error::Invalid(format!(
                    "a side would be over {MAX_SIDE} pixels; use scale={fits} or less"
                )));
            }
            Ok(Plan { tiles: vec![Bounds { x: 0.0, y: 0.0, ..area }], scale: scale * density })
        };
        Ok(self.take_pictures(query, whole).await?.pictures.concat())
    }

    /// Takes a screenshot that a model can be given. A tall one comes in several pictures.
    pub async fn fitted_screenshot(
        &self,
        query: &ScreenshotQuery,
    ) -> Result<FittedPictures, Error> {
        let may_tile = query.full_page || query.reference.is_some();
        let plan = |area: Bounds, density: f64, scale: f64| {
            Ok(fitting::plan(area, scale * density, may_tile))
        };
        self.take_pictures(query, plan).await
    }

    /// Measures the current tab for a computer-use model.
    pub async fn screen(&self) -> Result<Screen, Error> {
        let mut guard = self.lock().await?;
        let tab = guard.tab().await?;
        let measured = self.in_tab(&tab.id, READ_TIMEOUT, guard.viewport(&tab)).await;
        let has_dialog = matches!(measured, Err(Error::DialogOpen(_)));
        let size = if has_dialog { guard.agent.screen_size } else { measured? };
        guard.agent.screen_size = size;
        let scale = fitting::largest_scale(size.x, size.y).min(1.0);
        Ok(Screen { size, scale, pointer: guard.agent.input.pointer, has_dialog })
    }

    /// Takes a PNG picture of a part of the viewport, with `scale` pixels for each CSS pixel.
    pub async fn picture_of(&self, part: Bounds, scale: f64) -> Result<Vec<u8>, Error> {
        let plan = |_, _, _| Ok(Plan { tiles: vec![part], scale });
        Ok(self.take_pictures(&ScreenshotQuery::default(), plan).await?.pictures.concat())
    }

    /// `plan` gets the subject's area, the device's density and the scale that was asked for.
    async fn take_pictures(
        &self,
        query: &ScreenshotQuery,
        plan: impl FnOnce(Bounds, f64, f64) -> Result<Plan, Error>,
    ) -> Result<FittedPictures, Error> {
        let asked_scale = check_range("scale", query.scale.unwrap_or(1.0), 0.05, 4.0)?;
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
            let subject = guard.subject_of_picture(&tab, element, query.full_page).await?;
            let Plan { tiles, scale } = plan(subject.area, subject.density, asked_scale)?;
            let shown: f64 = tiles.iter().map(|tile| tile.height).sum();
            let mut pictures = Vec::new();
            for tile in tiles {
                let shot = Shot { area: tile, scale, format: query.format, has_refs: query.refs };
                let encoded = match &subject.clipped {
                    Some(element) => guard.join_parts(&tab, &subject, element, shot).await?,
                    None => {
                        let area = Bounds {
                            x: subject.area.x + tile.x,
                            y: subject.area.y + tile.y,
                            ..tile
                        };
                        guard.shoot(&tab, &subject, Shot { area, ..shot }).await?
                    }
                };
                pictures.push(decode(encoded).await?);
            }
            Ok(FittedPictures { pictures, scale, left_out: (subject.area.height - shown).max(0.0) })
        };
        self.in_tab(&tab.id, READ_TIMEOUT, Box::pin(take)).await
    }

    /// Prints the current tab as a PDF.
    pub async fn pdf(&self) -> Result<Vec<u8>, Error> {
        let mut guard = self.lock().await?;
        let tab = guard.tab().await?;
        let print = guard.call(&tab.session, "Page.printToPDF", json!({"printBackground": true}));
        decode(self.in_tab(&tab.id, 2 * READ_TIMEOUT, print).await?).await
    }
}

impl PagesGuard<'_> {
    async fn subject_of_picture(
        &mut self,
        tab: &AttachedTab,
        element: Option<Element>,
        is_full_page: bool,
    ) -> Result<Subject, Error> {
        let reaches_beyond_viewport = is_full_page || element.is_some();
        let mut area = None;
        let mut clipped = None;
        if let Some(element) = element {
            let own = self.query(&element, "bounds", Value::Null).await?;
            let own = own.map_err(|problem| element.not_actionable(&problem))?;
            area = Some(self.place_in_document(tab, &element, &own).await?);
            clipped = (own["isClipped"] == true).then_some(element);
        }
        let metrics = self.call(&tab.session, "Page.getLayoutMetrics", json!({})).await?;
        let view = |name: &str| metrics["cssVisualViewport"][name].as_f64().unwrap_or(0.0);
        let area = match area {
            Some(area) => area,
            None if is_full_page => {
                Bounds::deserialize(&metrics["cssContentSize"]).map_err(CallError::from)?
            }
            None => Bounds {
                x: view("pageX"),
                y: view("pageY"),
                width: view("clientWidth"),
                height: view("clientHeight"),
            },
        };
        let top = self.top(tab).await?;
        let density = self.call_reader(&top, "density", json!([])).await?.as_f64();
        let density = density.unwrap_or(1.0).clamp(0.1, 10.0);
        Ok(Subject { area, density, clipped, reaches_beyond_viewport })
    }

    /// Carries a box from the viewport of an element's frame to the tab's document.
    async fn place_in_document(
        &mut self,
        tab: &AttachedTab,
        element: &Element,
        own: &Value,
    ) -> Result<Bounds, Error> {
        let size = Bounds::deserialize(own).map_err(CallError::from)?;
        let corner = self.map_to_top_frame(element, "outOfFrame", own.clone()).await?;
        let corner = corner.map_err(|problem| element.not_actionable(&problem))?;
        let corner = Point::deserialize(corner).map_err(CallError::from)?;
        let metrics = self.call(&tab.session, "Page.getLayoutMetrics", json!({})).await?;
        let scrolled = |name: &str| metrics["cssVisualViewport"][name].as_f64().unwrap_or(0.0);
        Ok(Bounds { x: corner.x + scrolled("pageX"), y: corner.y + scrolled("pageY"), ..size })
    }

    /// Returns the browser's answer, whose `data` is the picture in base64.
    async fn shoot(
        &mut self,
        tab: &AttachedTab,
        subject: &Subject,
        Shot { area, scale, format, has_refs }: Shot,
    ) -> Result<Value, Error> {
        let beyond = subject.reaches_beyond_viewport;
        if has_refs {
            self.draw_refs(tab, beyond).await?;
        }
        let mut clip = json!(area);
        clip["scale"] = (scale / subject.density).into();
        let params = json!({"format": format, "clip": clip, "captureBeyondViewport": beyond});
        let picture = self.call(&tab.session, "Page.captureScreenshot", params).await;
        if has_refs {
            let top = self.top(tab).await?;
            self.call_reader(&top, "drawLabels", json!([[]])).await?;
        }
        picture
    }

    /// Scrolls an element through its pane, and has the page join the pictures of its parts.
    async fn join_parts(
        &mut self,
        tab: &AttachedTab,
        subject: &Subject,
        element: &Element,
        shot: Shot,
    ) -> Result<Value, Error> {
        let Shot { area, scale, format, .. } = shot;
        let mut corner = Point { x: area.x, y: area.y };
        let mut is_complete = false;
        for _ in 0..MAX_PARTS {
            let part = self.query(element, "showPart", json!(corner)).await?.unwrap_or_default();
            let at = Point::deserialize(&part["at"]).map_err(CallError::from)?;
            let shown = self.place_in_document(tab, element, &part["shown"]).await?;
            let end = Point { x: at.x + shown.width, y: at.y + shown.height };
            if end.x <= corner.x || end.y <= corner.y {
                break;
            }
            let lossless = Shot { area: shown, format: ImageFormat::Png, ..shot };
            let picture = self.shoot(tab, subject, lossless).await?;
            let place = Point { x: (at.x - area.x) * scale, y: (at.y - area.y) * scale };
            self.call_reader(&element.document, "keepPart", json!([picture["data"], place]))
                .await?;
            let is_row_done = end.x + 1.0 >= area.x + area.width;
            is_complete = is_row_done && end.y + 1.0 >= area.y + area.height;
            if is_complete {
                break;
            }
            corner =
                if is_row_done { Point { x: area.x, ..end } } else { Point { x: end.x, ..corner } };
        }
        let picture = json!({"width": area.width * scale, "height": area.height * scale, "type": format.media_type()});
        let joined = self.call_reader(&element.document, "joinParts", json!([picture])).await?;
        match is_complete {
            true => Ok(json!({"data": joined})),
            false => {
                Err(element.not_actionable("cannot be scrolled through its pane for a picture"))
            }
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
        self.call_reader(&page.top, "drawLabels", json!([labels])).await.map(drop)
    }
}

pub async fn decode(answer: Value) -> Result<Vec<u8>, Error> {
    let decode = move || BASE64_STANDARD.decode(answer["data"].as_str()?).ok();
    let bytes = tokio::task::spawn_blocking(decode).await.ok().flatten();
    Ok(bytes.ok_or_else(|| CallError::Refused("it sent no picture".into()))?)
}
