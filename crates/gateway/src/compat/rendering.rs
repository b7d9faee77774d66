//! Browserless's `/screenshot`, `/pdf` and `/content`, whose options are Puppeteer's.

use std::time::Duration;

use axum::Extension;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_browser::page::model::{Bounds, ImageFormat};
use glovebox_browser::render::{Area, Condition, Job, Product, Source, Step};
use glovebox_browser::settings::PageSettings;
use glovebox_service::model::{NewSession, Viewport};
use glovebox_service::{KeyHolder, RequestId};
use serde_json::{Map, Value, json};

use crate::App;
use crate::auth::Key;
use crate::foreign::Options;
use crate::input::{parse, read_up_to};
use crate::problem::Problem;
use crate::wanted::Wanted;

/// A document may have its pictures in it.
pub const MAX_BODY: usize = 16 << 20;
const USUAL_WAIT_MS: u32 = 30_000;

/// Widths and heights in inches.
const PAPERS: [(&str, f64, f64); 11] = [
    ("letter", 8.5, 11.0),
    ("legal", 8.5, 14.0),
    ("tabloid", 11.0, 17.0),
    ("ledger", 17.0, 11.0),
    ("a0", 841.0 / 25.4, 1189.0 / 25.4),
    ("a1", 594.0 / 25.4, 841.0 / 25.4),
    ("a2", 420.0 / 25.4, 594.0 / 25.4),
    ("a3", 297.0 / 25.4, 420.0 / 25.4),
    ("a4", 210.0 / 25.4, 297.0 / 25.4),
    ("a5", 148.0 / 25.4, 210.0 / 25.4),
    ("a6", 105.0 / 25.4, 148.0 / 25.4),
];

/// A request to any of the three.
pub struct Order {
    who: KeyHolder,
    session: NewSession,
    options: Options,
    request_id: RequestId,
}

impl FromRequest<App> for Order {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        let (mut parts, body) = request.into_parts();
        let Key(who) = Key::from_request_parts(&mut parts, app).await?;
        let Wanted(session) = Wanted::from_request_parts(&mut parts, app).await?;
        let Extension(request_id) =
            Extension::from_request_parts(&mut parts, app).await.map_err(Problem::invalid)?;
        let options = parse(&read_up_to(MAX_BODY, Request::from_parts(parts, body)).await?)?;
        Ok(Self { who, session, options, request_id })
    }
}

pub async fn content(State(app): State<App>, order: Order) -> Result<Response, Problem> {
    order.carry_out(&app, Product::Html, "text/html; charset=utf-8").await
}

pub async fn screenshot(State(app): State<App>, mut order: Order) -> Result<Response, Problem> {
    let options = &mut order.options;
    let format: ImageFormat = options.take("options.type")?.unwrap_or_default();
    let mut params =
        json!({"format": format, "optimizeForSpeed": options.is_on("options.optimizeForSpeed")?});
    options
        .take::<u8>("options.quality")?
        .into_iter()
        .for_each(|quality| params["quality"] = quality.into());
    let scale = options.take::<f64>("options.clip.scale")?;
    let area = match (
        options.take("selector")?,
        options.is_on("options.fullPage")?,
        options.take::<Bounds>("options.clip")?,
    ) {
        (None, false, None) => Area::Given,
        (Some(selector), false, None) => Area::Element(selector),
        (None, true, None) => Area::Whole,
        (None, false, Some(clip)) => {
            params["clip"] = json!(clip);
            params["clip"]["scale"] = scale.unwrap_or(1.0).into();
            Area::Given
        }
        _ => {
            return Err(Problem::invalid(
                "give one of selector, options.fullPage and options.clip",
            ));
        }
    };
    options.only(true, &["options.captureBeyondViewport", "options.fromSurface"])?;
    let media_type = match options.take::<String>("options.encoding")?.as_deref() {
        None | Some("binary") => format.media_type(),
        Some("base64") => "text/plain",
        Some(_) => return Err(Problem::invalid("options.encoding must be binary or base64")),
    };
    order.carry_out(&app, Product::Picture(area, params), media_type).await
}

pub async fn pdf(State(app): State<App>, mut order: Order) -> Result<Response, Problem> {
    let (options, mut params) = (&mut order.options, Map::new());
    for (theirs, chromiums) in [
        ("displayHeaderFooter", "displayHeaderFooter"),
        ("footerTemplate", "footerTemplate"),
        ("headerTemplate", "headerTemplate"),
        ("landscape", "landscape"),
        ("outline", "generateDocumentOutline"),
        ("pageRanges", "pageRanges"),
        ("preferCSSPageSize", "preferCSSPageSize"),
        ("printBackground", "printBackground"),
        ("scale", "scale"),
        ("tagged", "generateTaggedPDF"),
    ] {
        params.extend(
            options.take(&format!("options.{theirs}"))?.map(|value| (chromiums.into(), value)),
        );
    }
    let mut paper = (
        inches(options, "options.width")?.unwrap_or(8.5),
        inches(options, "options.height")?.unwrap_or(11.0),
    );
    if let Some(format) = options.take::<String>("options.format")? {
        let known = PAPERS.iter().find(|(name, ..)| format.eq_ignore_ascii_case(name));
        let unknown = || {
            Problem::invalid("options.format must be Letter, Legal, Tabloid, Ledger, or A0 to A6")
        };
        paper = known.map(|&(_, width, height)| (width, height)).ok_or_else(unknown)?;
    }
    params.extend([("paperWidth".into(), paper.0.into()), ("paperHeight".into(), paper.1.into())]);
    for side in ["Top", "Right", "Bottom", "Left"] {
        let margin = inches(options, &format!("options.margin.{}", side.to_lowercase()))?;
        params.insert(format!("margin{side}"), margin.unwrap_or(0.0).into());
    }
    options.only(true, &["options.waitForFonts"])?;
    order.carry_out(&app, Product::Pdf(params.into()), "application/pdf").await
}

/// A length is a number of pixels, or text with a unit.
fn inches(options: &mut Options, path: &str) -> Result<Option<f64>, Problem> {
    let Some(given) = options.take::<Value>(path)? else { return Ok(None) };
    let text = given.as_str().map_or(given.to_string(), str::to_lowercase);
    let units = [("in", 1.0), ("cm", 2.54), ("mm", 25.4), ("px", 96.0), ("", 96.0)];
    let read =
        |(unit, per_inch)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? / per_inch);
    let length = units.into_iter().find_map(read).filter(|length| length.is_finite());
    length
        .map(Some)
        .ok_or_else(|| Problem::invalid(format!("{path} must be a length in px, in, cm or mm")))
}

impl Order {
    async fn carry_out(
        mut self,
        app: &App,
        product: Product,
        media_type: &'static str,
    ) -> Result<Response, Problem> {
        let job = job(&mut self.options, product)?;
        self.take_settings()?;
        self.options.finish()?;
        let made =
            Box::pin(app.service.render(&self.who, self.session, job, self.request_id)).await?;
        let body = if media_type == "text/plain" {
            BASE64_STANDARD.encode(made.bytes).into()
        } else {
            made.bytes
        };
        // The HTML is a stranger's, and must not run as this server's.
        let headers =
            [(header::CONTENT_TYPE, media_type), (header::CONTENT_SECURITY_POLICY, "sandbox")];
        let status = made.status.map(|code| [(HeaderName::from_static("x-response-code"), code)]);
        Ok((headers, status, body).into_response())
    }

    fn take_settings(&mut self) -> Result<(), Problem> {
        let (options, given) =
            (&mut self.options, self.session.settings.take().unwrap_or_default());
        let user_agent = options
            .take("userAgent.userAgent")?
            .map_or_else(|| options.take("userAgent"), |agent| Ok(Some(agent)))?;
        self.session.settings = Some(PageSettings {
            user_agent: user_agent.or(given.user_agent),
            device_scale: options.take("viewport.deviceScaleFactor")?.or(given.device_scale),
            headers: options.take("setExtraHTTPHeaders")?.unwrap_or(given.headers),
            block: options.take("rejectResourceTypes")?.unwrap_or(given.block),
            ..given
        });
        // Left out, they are a checkpoint's.
        self.session.settings.take_if(|settings| *settings == PageSettings::default());
        options.only(
            false,
            &["bestAttempt", "viewport.isMobile", "viewport.hasTouch", "viewport.isLandscape"],
        )?;
        options.only(true, &["setJavaScriptEnabled"])?;
        self.session.viewport = options.take::<Viewport>("viewport")?.or(self.session.viewport);
        Ok(())
    }
}

fn job(options: &mut Options, product: Product) -> Result<Job, Problem> {
    let source = match (options.take("url")?, options.take("html")?) {
        (Some(url), None) => Source::Url(url),
        (None, Some(html)) => Source::Html(html),
        _ => return Err(Problem::invalid("give either url or html")),
    };
    let stage = |name: &Value| match name.as_str() {
        Some("load") => Ok("load"),
        Some("domcontentloaded") => Ok("DOMContentLoaded"),
        Some("networkidle0") => Ok("networkIdle"),
        Some("networkidle2") => Ok("networkAlmostIdle"),
        _ => Err(Problem::unsupported(format!("{name} as gotoOptions.waitUntil"))),
    };
    let stages = match options.take("gotoOptions.waitUntil")?.unwrap_or(json!("load")) {
        Value::Array(names) => names.iter().map(stage).collect::<Result<_, _>>()?,
        name => vec![stage(&name)?],
    };
    Ok(Job {
        source,
        stages,
        timeout: patience(options, "gotoOptions")?,
        steps: steps(options)?,
        is_transparent: options.is_on("options.omitBackground")?,
        product,
    })
}

/// With 0, only the session's lifetime bounds it.
fn patience(options: &mut Options, of: &str) -> Result<Duration, Problem> {
    let ms = options.take(&format!("{of}.timeout"))?.unwrap_or(USUAL_WAIT_MS);
    Ok(Duration::from_millis(if ms == 0 { u32::MAX } else { ms }.into()))
}

fn steps(options: &mut Options) -> Result<Vec<Step>, Problem> {
    let mut steps = Vec::new();
    for (name, inline, linked, address) in
        [("addStyleTag", "style", "link", "href"), ("addScriptTag", "script", "script", "src")]
    {
        for mut tag in options.take::<Vec<Options>>(name)?.unwrap_or_default() {
            let (element, properties) =
                match (tag.take::<String>("url")?, tag.take::<String>("content")?) {
                    (Some(url), None) => (linked, json!({address: url, "rel": "stylesheet"})),
                    (None, Some(content)) => (inline, json!({"textContent": content})),
                    _ => {
                        return Err(Problem::invalid(format!(
                            "each of {name} has either url or content"
                        )));
                    }
                };
            tag.finish()?;
            steps.push(Step::Until {
                name,
                condition: Condition::Added(element, properties),
                timeout: Duration::from_millis(USUAL_WAIT_MS.into()),
            });
        }
    }
    steps.extend(
        options
            .take::<u32>("waitForTimeout")?
            .map(|ms| Step::Pause(Duration::from_millis(ms.into()))),
    );
    if let Some(function) = options.take::<String>("waitForFunction.fn")? {
        steps.push(Step::Until {
            name: "waitForFunction",
            condition: Condition::Holds(function),
            timeout: patience(options, "waitForFunction")?,
        });
    }
    if let Some(selector) = options.take::<String>("waitForSelector.selector")? {
        let condition = match (
            options.is_on("waitForSelector.hidden")?,
            options.is_on("waitForSelector.visible")?,
        ) {
            (true, _) => Condition::Hidden(selector),
            (_, true) => Condition::Visible(selector),
            _ => Condition::Present(selector),
        };
        steps.push(Step::Until {
            name: "waitForSelector",
            condition,
            timeout: patience(options, "waitForSelector")?,
        });
    }
    Ok(steps)
}
