//! Browserless's `/screenshot`, `/pdf` and `/content`, whose options are Puppeteer's.

use std::time::Duration;

use axum::Extension;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::NewSession;
use glovebox_api::RequestId;
use glovebox_api::Viewport;
use glovebox_api::page::{Bounds, ImageFormat};
use glovebox_api::page_settings::PageSettings;
use glovebox_browser::render::{Area, Condition, Output, RenderJob, RenderStep, Source};
use glovebox_platform::access::KeyHolder;
use serde_json::{Map, Value, json};

use crate::App;
use crate::auth::Key;
use crate::foreign_options::ForeignOptions;
use crate::input::{MAX_LARGE_BODY, parse, read_up_to};
use crate::problem::Problem;
use crate::url_options::SessionFromUrl;

const DEFAULT_WAIT_MS: u32 = 30_000;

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

/// A request to any of the three routes.
pub struct RenderRequest {
    caller: KeyHolder,
    session: NewSession,
    options: ForeignOptions,
    request_id: RequestId,
}

impl FromRequest<App> for RenderRequest {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        let (mut parts, body) = request.into_parts();
        let Key(caller) = Key::from_request_parts(&mut parts, app).await?;
        let SessionFromUrl(session) = SessionFromUrl::from_request_parts(&mut parts, app).await?;
        let Extension(request_id) =
            Extension::from_request_parts(&mut parts, app).await.map_err(Problem::invalid)?;
        let options = parse(&read_up_to(MAX_LARGE_BODY, Request::from_parts(parts, body)).await?)?;
        Ok(Self { caller, session, options, request_id })
    }
}

pub async fn content(State(app): State<App>, request: RenderRequest) -> Result<Response, Problem> {
    request.render(&app, Output::Html, "text/html; charset=utf-8").await
}

pub async fn screenshot(
    State(app): State<App>,
    mut request: RenderRequest,
) -> Result<Response, Problem> {
    let options = &mut request.options;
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
    options.accept_only(true, &["options.captureBeyondViewport", "options.fromSurface"])?;
    let media_type = match options.take::<String>("options.encoding")?.as_deref() {
        None | Some("binary") => format.media_type(),
        Some("base64") => "text/plain",
        Some(_) => return Err(Problem::invalid("options.encoding must be binary or base64")),
    };
    request.render(&app, Output::Screenshot(area, params), media_type).await
}

pub async fn pdf(State(app): State<App>, mut request: RenderRequest) -> Result<Response, Problem> {
    let options = &mut request.options;
    let mut params = Map::new();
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
    let mut width = inches(options, "options.width")?.unwrap_or(8.5);
    let mut height = inches(options, "options.height")?.unwrap_or(11.0);
    if let Some(format) = options.take::<String>("options.format")? {
        let known = PAPERS.iter().find(|(name, ..)| format.eq_ignore_ascii_case(name));
        let unknown = || {
            Problem::invalid("options.format must be Letter, Legal, Tabloid, Ledger, or A0 to A6")
        };
        (_, width, height) = *known.ok_or_else(unknown)?;
    }
    params.extend([("paperWidth".into(), width.into()), ("paperHeight".into(), height.into())]);
    for side in ["Top", "Right", "Bottom", "Left"] {
        let margin = inches(options, &format!("options.margin.{}", side.to_lowercase()))?;
        params.insert(format!("margin{side}"), margin.unwrap_or(0.0).into());
    }
    options.accept_only(true, &["options.waitForFonts"])?;
    request.render(&app, Output::Pdf(params.into()), "application/pdf").await
}

/// A length is a number of pixels, or text with a unit.
fn inches(options: &mut ForeignOptions, path: &str) -> Result<Option<f64>, Problem> {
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

impl RenderRequest {
    async fn render(
        mut self,
        app: &App,
        output: Output,
        media_type: &'static str,
    ) -> Result<Response, Problem> {
        let job = job(&mut self.options, output)?;
        self.take_settings()?;
        self.options.finish()?;
        let rendered =
            Box::pin(app.service.sessions.render(&self.caller, self.session, job, self.request_id))
                .await?;
        let body = if media_type == "text/plain" {
            BASE64_STANDARD.encode(rendered.bytes).into()
        } else {
            rendered.bytes
        };
        // The HTML is a stranger's, and must not run as this server's.
        let headers =
            [(header::CONTENT_TYPE, media_type), (header::CONTENT_SECURITY_POLICY, "sandbox")];
        let status =
            rendered.status.map(|code| [(HeaderName::from_static("x-response-code"), code)]);
        Ok((headers, status, body).into_response())
    }

    fn take_settings(&mut self) -> Result<(), Problem> {
        let options = &mut self.options;
        let given = self.session.settings.take().unwrap_or_default();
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
        // A session without settings gets those of its checkpoint.
        self.session.settings.take_if(|settings| *settings == PageSettings::default());
        options.accept_only(
            false,
            &["bestAttempt", "viewport.isMobile", "viewport.hasTouch", "viewport.isLandscape"],
        )?;
        options.accept_only(true, &["setJavaScriptEnabled"])?;
        self.session.viewport = options.take::<Viewport>("viewport")?.or(self.session.viewport);
        Ok(())
    }
}

fn job(options: &mut ForeignOptions, output: Output) -> Result<RenderJob, Problem> {
    let source = match (options.take("url")?, options.take("html")?) {
        (Some(url), None) => Source::Url(url),
        (None, Some(html)) => Source::Html(html),
        _ => return Err(Problem::invalid("give either url or html")),
    };
    let lifecycle_event = |name: &Value| match name.as_str() {
        Some("load") => Ok("load"),
        Some("domcontentloaded") => Ok("DOMContentLoaded"),
        Some("networkidle0") => Ok("networkIdle"),
        Some("networkidle2") => Ok("networkAlmostIdle"),
        _ => Err(Problem::unsupported(format!("{name} as gotoOptions.waitUntil"))),
    };
    let lifecycle_events = match options.take("gotoOptions.waitUntil")?.unwrap_or(json!("load")) {
        Value::Array(names) => names.iter().map(lifecycle_event).collect::<Result<_, _>>()?,
        name => vec![lifecycle_event(&name)?],
    };
    Ok(RenderJob {
        source,
        lifecycle_events,
        timeout: timeout_option(options, "gotoOptions")?,
        steps: steps(options)?,
        is_transparent: options.is_on("options.omitBackground")?,
        output,
    })
}

/// Reads the `timeout` of an option. With 0, only the session's lifetime bounds the wait.
fn timeout_option(options: &mut ForeignOptions, of: &str) -> Result<Duration, Problem> {
    let ms = options.take(&format!("{of}.timeout"))?.unwrap_or(DEFAULT_WAIT_MS);
    Ok(Duration::from_millis(if ms == 0 { u32::MAX } else { ms }.into()))
}

fn steps(options: &mut ForeignOptions) -> Result<Vec<RenderStep>, Problem> {
    let mut steps = Vec::new();
    for (name, inline, linked, address) in
        [("addStyleTag", "style", "link", "href"), ("addScriptTag", "script", "script", "src")]
    {
        for mut tag in options.take::<Vec<ForeignOptions>>(name)?.unwrap_or_default() {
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
            steps.push(RenderStep::Until {
                name,
                condition: Condition::Added(element, properties),
                timeout: Duration::from_millis(DEFAULT_WAIT_MS.into()),
            });
        }
    }
    steps.extend(
        options
            .take::<u32>("waitForTimeout")?
            .map(|ms| RenderStep::Pause(Duration::from_millis(ms.into()))),
    );
    if let Some(function) = options.take::<String>("waitForFunction.fn")? {
        steps.push(RenderStep::Until {
            name: "waitForFunction",
            condition: Condition::Expression(function),
            timeout: timeout_option(options, "waitForFunction")?,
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
        steps.push(RenderStep::Until {
            name: "waitForSelector",
            condition,
            timeout: timeout_option(options, "waitForSelector")?,
        });
    }
    Ok(steps)
}
