//! Loads one page in a browser that nobody has used, and makes a picture, a PDF or HTML of it.

use std::collections::VecDeque;
use std::fmt::Display;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::bounded::{shorten, text};
use crate::link::{Event, Link};
use crate::page::{Error, decode};
use crate::relay::Role;
use crate::{CallError, Deed, Relay, scripts, tabs};

const POLL: Duration = Duration::from_millis(50);

/// How many of the latest stages of loading are remembered. A document has about ten.
const MAX_STAGES: usize = 256;

const SCRIPT: &str = include_str!("../scripts/rendering.js");

/// What to load, and what to make of it.
pub struct Job {
    /// The page.
    pub source: Source,
    /// Chromium's names for the stages of loading to wait for, such as `load` or `networkIdle`.
    pub stages: Vec<&'static str>,
    /// How long those may take.
    pub timeout: Duration,
    /// What to do then, in order.
    pub steps: Vec<Step>,
    /// Leaves out the white behind the page.
    pub is_transparent: bool,
    /// The result.
    pub product: Product,
}

/// Where a page comes from.
#[expect(missing_docs, reason = "the names say it")]
pub enum Source {
    Url(String),
    Html(String),
}

/// Something to do in the loaded page.
pub enum Step {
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
    Holds(String),
    /// This selector matches an element.
    Present(String),
    /// Its first match shows.
    Visible(String),
    /// It has no match, or the first does not show.
    Hidden(String),
}

/// What to make of a page.
pub enum Product {
    /// Its document as it is now.
    Html,
    /// A PDF, with these parameters of `Page.printToPDF`.
    Pdf(Value),
    /// A picture of an area, with these parameters of `Page.captureScreenshot`.
    Picture(Area, Value),
}

/// What a picture shows.
pub enum Area {
    /// The viewport, or the `clip` among the parameters.
    Given,
    /// The whole document.
    Whole,
    /// The first element that a selector matches.
    Element(String),
}

/// What a job has made.
pub struct Rendered {
    /// The product.
    pub bytes: Vec<u8>,
    /// The HTTP status of the page, if it had one.
    pub status: Option<u64>,
}

struct Tab {
    link: Link,
    id: String,
    session: String,
    /// The stages that its documents have reached.
    stages: watch::Receiver<VecDeque<String>>,
}

/// Carries out `job` in the first tab.
pub async fn render(relay: &Relay, job: Job) -> Result<Rendered, Error> {
    let tab = Tab::first(relay).await?;
    if let Source::Url(url) = &job.source {
        relay.report(Deed::opening(url));
    }
    within("the page to load", job.timeout, tab.load(&job.source, &job.stages)).await?;
    for step in job.steps {
        match step {
            Step::Pause(time) => sleep(time).await,
            Step::Until { name, condition, timeout } => {
                within(name, timeout, tab.until(&condition.expression(name))).await?
            }
        }
    }
    if job.is_transparent {
        let clear = json!({"color": {"r": 0, "g": 0, "b": 0, "a": 0}});
        tab.call("Emulation.setDefaultBackgroundColorOverride", clear).await?;
    }
    let status = tab.evaluate(&calling("httpStatus", "")).await?;
    Ok(Rendered {
        bytes: tab.make(job.product).await?,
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

/// An expression that calls a function of the script. Its `arguments` see only the page's names, and
/// may `await`.
fn calling(function: &str, arguments: impl Display) -> String {
    let source = scripts::join(&[SCRIPT]);
    format!("(async () => (() => {{\n{source}\nreturn {function} }})()({arguments}\n))()")
}

impl Condition {
    fn expression(self, name: &str) -> String {
        match self {
            Self::Added(kind, properties) => {
                calling("addTag", format!("...{}", json!([name, kind, properties])))
            }
            Self::Holds(expression) => calling("holds", expression),
            Self::Present(selector) => calling("isPresent", json!(selector)),
            Self::Visible(selector) => calling("isVisible", json!(selector)),
            Self::Hidden(selector) => calling("isHidden", json!(selector)),
        }
    }
}

impl Tab {
    async fn first(relay: &Relay) -> Result<Self, CallError> {
        let page = tabs::list(relay).await?.into_iter().find(|target| target.r#type == "page");
        let id: String = page.ok_or(CallError::Gone)?.target_id.into();
        let (frame, (heard, stages)) = (id.clone(), watch::channel(VecDeque::new()));
        let hear = move |Event { method, params, .. }| {
            if method == "Page.lifecycleEvent" && params["frameId"] == frame {
                heard.send_modify(|stages| {
                    let name = text(&params["name"], 64);
                    // Each document begins with that.
                    if name == "init" {
                        stages.clear();
                    }
                    stages.truncate(MAX_STAGES);
                    stages.push_front(name);
                });
            }
        };
        let link = Link::open(relay, Role::Service, hear).await?;
        let session = link.attach(&id).await?;
        Ok(Self { link, id, session, stages })
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value, CallError> {
        self.link.call(&self.session, method, params).await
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
        // Chromium then tells of the stages that the document has reached already.
        let follow = || self.call("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        let started = match source {
            Source::Url(url) => self.call("Page.navigate", json!({"url": url})).await?,
            Source::Html(html) => {
                // The document stays the same one, so its old stages must come before it begins anew.
                follow().await?;
                self.call("Page.setDocumentContent", json!({"frameId": self.id, "html": html}))
                    .await?
            }
        };
        // An error status with an empty body is still a page.
        if let Some(why) =
            started["errorText"].as_str().filter(|why| !why.contains("HTTP_RESPONSE_CODE"))
        {
            return Err(Error::Navigation(shorten(why, 100)));
        }
        if matches!(source, Source::Url(_)) {
            follow().await?;
        }
        let has_all = |reached: &VecDeque<String>| {
            wanted.iter().all(|stage| reached.iter().any(|one| one == stage))
        };
        Ok(self.stages.clone().wait_for(has_all).await.map(drop).map_err(|_| CallError::Gone)?)
    }

    async fn until(&self, expression: &str) -> Result<(), Error> {
        loop {
            match self.evaluate(expression).await {
                Ok(Value::Bool(true)) => return Ok(()),
                // A refusal means that the page is between two documents.
                Ok(_) | Err(Error::Browser(CallError::Refused(_))) => sleep(POLL).await,
                Err(error) => return Err(error),
            }
        }
    }

    async fn make(&self, product: Product) -> Result<Vec<u8>, Error> {
        match product {
            Product::Html => {
                Ok(self.evaluate(&calling("markup", "")).await?.as_str().unwrap_or_default().into())
            }
            Product::Pdf(params) => {
                self.evaluate(&calling("fontsLoaded", "")).await?;
                decode(self.call("Page.printToPDF", params).await?).await
            }
            Product::Picture(area, mut params) => {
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
            Some(self.evaluate(&calling("boxOf", &selector)).await?).filter(Value::is_object);
        found
            .map(Some)
            .ok_or_else(|| Error::NotActionable(format!("{selector} matches nothing that shows")))
    }
}
