//! Loads one page in a browser that nobody has used, and makes a screenshot, a PDF or HTML of it.

use std::collections::VecDeque;
use std::fmt::Display;
use std::time::Duration;

use glovebox_api::page::{CallError, Error, LoadFailure};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::bounded::{shorten, text};
use crate::cdp::{CdpClient, Event};
use crate::page::decode;
use crate::relay::Role;
use crate::{ActionRecord, Relay, scripts, tabs};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How many of the latest lifecycle events are remembered. A document has about ten.
const MAX_LIFECYCLE_EVENTS: usize = 256;

const SCRIPT: &str = include_str!("../scripts/rendering.js");

/// A page to load, and the output to make of it.
pub struct RenderJob {
    /// The page to load.
    pub source: Source,
    /// Chromium's names for the lifecycle events to wait for, such as `load` or `networkIdle`.
    pub lifecycle_events: Vec<&'static str>,
    /// How long the lifecycle events may take.
    pub timeout: Duration,
    /// The steps to perform after loading, in order.
    pub steps: Vec<RenderStep>,
    /// Whether to leave out the white background behind the page.
    pub is_transparent: bool,
    /// The kind of output.
    pub output: Output,
}

/// Where a page comes from.
#[expect(missing_docs, reason = "the names say it")]
pub enum Source {
    Url(String),
    Html(String),
}

/// Something to do in the loaded page.
pub enum RenderStep {
    /// Lets time pass.
    Pause(Duration),
    /// Waits until a condition holds. An error calls it `name`.
    #[expect(missing_docs, reason = "the variant's comment covers them")]
    Until { name: &'static str, condition: Condition, timeout: Duration },
}

/// What a step waits for.
pub enum Condition {
    /// An element of this kind, with these properties, has been added to the head and has loaded.
    Added(&'static str, Value),
    /// This expression is true, or is a function that answers true.
    Expression(String),
    /// This selector matches an element.
    Present(String),
    /// The first match of this selector is visible.
    Visible(String),
    /// This selector has no match, or its first match is not visible.
    Hidden(String),
}

/// What to make of a page.
pub enum Output {
    /// The document's current HTML.
    Html,
    /// A PDF, with these parameters of `Page.printToPDF`.
    Pdf(Value),
    /// A screenshot of an area, with these parameters of `Page.captureScreenshot`.
    Screenshot(Area, Value),
}

/// The area that a screenshot shows.
pub enum Area {
    /// The viewport, or the `clip` among the parameters.
    Given,
    /// The whole document.
    Whole,
    /// The first element that a selector matches.
    Element(String),
}

/// The result of a render job.
pub struct Rendered {
    /// The output's bytes.
    pub bytes: Vec<u8>,
    /// The HTTP status of the page, if it had one.
    pub status: Option<u64>,
}

struct RenderTab {
    cdp: CdpClient,
    id: String,
    session: String,
    /// The lifecycle events that the tab's document has had.
    lifecycle_events: watch::Receiver<VecDeque<String>>,
}

/// Carries out `job` in the first tab.
pub async fn render(relay: &Relay, job: RenderJob) -> Result<Rendered, Error> {
    let tab = RenderTab::first(relay).await?;
    if let Source::Url(url) = &job.source {
        relay.report(ActionRecord::opening_tab(url));
    }
    within("the page to load", job.timeout, tab.load(&job.source, &job.lifecycle_events)).await?;
    for step in job.steps {
        match step {
            RenderStep::Pause(time) => sleep(time).await,
            RenderStep::Until { name, condition, timeout } => {
                within(name, timeout, tab.until(&condition.expression(name))).await?
            }
        }
    }
    if job.is_transparent {
        let clear = json!({"color": {"r": 0, "g": 0, "b": 0, "a": 0}});
        tab.call("Emulation.setDefaultBackgroundColorOverride", clear).await?;
    }
    let status = tab.evaluate(&script_call("httpStatus", "")).await?;
    Ok(Rendered {
        bytes: tab.make(job.output).await?,
        status: status.as_u64().filter(|code| *code > 0),
    })
}

async fn within(
    what: &str,
    limit: Duration,
    work: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let late = |_| Error::Timeout(format!("waited {} ms for {what}", limit.as_millis()));
    timeout(limit, work).await.map_err(late)?
}

/// Returns an expression that calls a function of the script. Its `arguments` see only the page's
/// names, and may `await`.
fn script_call(function: &str, arguments: impl Display) -> String {
    let source = scripts::join(&[SCRIPT]);
    format!("(async () => (() => {{\n{source}\nreturn {function} }})()({arguments}\n))()")
}

impl Condition {
    fn expression(self, name: &str) -> String {
        match self {
            Self::Added(kind, properties) => {
                script_call("addTag", format!("...{}", json!([name, kind, properties])))
            }
            Self::Expression(expression) => script_call("holds", expression),
            Self::Present(selector) => script_call("isPresent", json!(selector)),
            Self::Visible(selector) => script_call("isVisible", json!(selector)),
            Self::Hidden(selector) => script_call("isHidden", json!(selector)),
        }
    }
}

impl RenderTab {
    async fn first(relay: &Relay) -> Result<Self, CallError> {
        let page = tabs::list(relay).await?.into_iter().find(|target| target.r#type == "page");
        let id: String = page.ok_or(CallError::Gone)?.target_id;
        let frame = id.clone();
        let (sender, lifecycle_events) = watch::channel(VecDeque::new());
        let on_event = move |Event { method, params, .. }| {
            if method == "Page.lifecycleEvent" && params["frameId"] == frame {
                sender.send_modify(|lifecycle_events| {
                    let name = text(&params["name"], 64);
                    // Each document begins with this event.
                    if name == "init" {
                        lifecycle_events.clear();
                    }
                    lifecycle_events.truncate(MAX_LIFECYCLE_EVENTS);
                    lifecycle_events.push_front(name);
                });
            }
        };
        let cdp = CdpClient::open(relay, Role::Service, on_event).await?;
        let session = cdp.attach(&id).await?;
        Ok(Self { cdp, id, session, lifecycle_events })
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value, CallError> {
        self.cdp.call(&self.session, method, params).await
    }

    async fn evaluate(&self, expression: &str) -> Result<Value, Error> {
        let params = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        let mut answer = self.call("Runtime.evaluate", params).await?;
        match answer.get("exceptionDetails") {
            Some(thrown) => Err(Error::Script(text(&thrown["exception"]["description"], 1000))),
            None => Ok(answer.pointer_mut("/result/value").map(Value::take).unwrap_or_default()),
        }
    }

    async fn load(&self, source: &Source, wanted: &[&str]) -> Result<(), Error> {
        self.call("Page.enable", json!({})).await?;
        // Chromium then sends the events that the document has already had.
        let follow = || self.call("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        let started = match source {
            Source::Url(url) => self.call("Page.navigate", json!({"url": url})).await?,
            Source::Html(html) => {
                // The document stays the same one, so its old events must come before it begins
                // anew.
                follow().await?;
                self.call("Page.setDocumentContent", json!({"frameId": self.id, "html": html}))
                    .await?
            }
        };
        // An error status with an empty body is still a page.
        if let Some(why) = started["errorText"]
            .as_str()
            .filter(|why| *why != "net::ERR_HTTP_RESPONSE_CODE_FAILURE")
        {
            let failure = LoadFailure::from_code(why);
            return Err(Error::Navigation { failure, detail: shorten(why, 100) });
        }
        if matches!(source, Source::Url(_)) {
            follow().await?;
        }
        let has_all = |reached: &VecDeque<String>| {
            wanted.iter().all(|event| reached.iter().any(|one| one == event))
        };
        Ok(self
            .lifecycle_events
            .clone()
            .wait_for(has_all)
            .await
            .map(drop)
            .map_err(|_| CallError::Gone)?)
    }

    async fn until(&self, expression: &str) -> Result<(), Error> {
        loop {
            match self.evaluate(expression).await {
                Ok(Value::Bool(true)) => return Ok(()),
                // A refusal means that the page is between two documents.
                Ok(_) | Err(Error::Browser(CallError::Refused(_))) => sleep(POLL_INTERVAL).await,
                Err(error) => return Err(error),
            }
        }
    }

    async fn make(&self, output: Output) -> Result<Vec<u8>, Error> {
        match output {
            Output::Html => Ok(self
                .evaluate(&script_call("markup", ""))
                .await?
                .as_str()
                .unwrap_or_default()
                .into()),
            Output::Pdf(params) => {
                self.evaluate(&script_call("fontsLoaded", "")).await?;
                decode(self.call("Page.printToPDF", params).await?).await
            }
            Output::Screenshot(area, mut params) => {
                if let Some(clip) = self.bounds(area).await? {
                    params["clip"] = clip;
                }
                if let Some(clip) = params.get_mut("clip").and_then(Value::as_object_mut) {
                    clip.entry("scale").or_insert(1.into());
                    params["captureBeyondViewport"] = true.into();
                }
                decode(self.call("Page.captureScreenshot", params).await?).await
            }
        }
    }

    async fn bounds(&self, area: Area) -> Result<Option<Value>, Error> {
        let selector = match area {
            Area::Given => return Ok(None),
            Area::Whole => {
                return Ok(self
                    .call("Page.getLayoutMetrics", json!({}))
                    .await?
                    .get("cssContentSize")
                    .cloned());
            }
            Area::Element(selector) => json!(selector),
        };
        let found =
            Some(self.evaluate(&script_call("boxOf", &selector)).await?).filter(Value::is_object);
        found
            .map(Some)
            .ok_or_else(|| Error::NotActionable(format!("{selector} matches nothing that shows")))
    }
}
