//! Resolves a ref to its element, and to a point on the screen where that can be operated.

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::page::{CallError, Error, quote};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::PagesGuard;
use super::capture::RefEntry;
use super::document::Document;
use super::tabs::AttachedTab;
use crate::bounded::{shorten, text};

/// The pause between two checks of an element that is not ready.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(25);

/// An element that had a ref.
#[derive(Clone)]
pub struct Element {
    pub number: u64,
    pub document: Arc<Document>,
    label: String,
}

/// A point in a viewport, in CSS pixels.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// A reader's response about an element, or the problem that keeps the element from being used.
pub type Attempt<T> = Result<Result<T, String>, Error>;

impl Element {
    pub fn describe_problem(&self, problem: &str) -> String {
        format!("{} [ref=e{}] {problem}", self.label, self.number)
    }

    pub fn not_actionable(&self, problem: &str) -> Error {
        Error::NotActionable(self.describe_problem(problem))
    }

    /// Returns the error for an element that is gone. It suggests no other: one that was certainly
    /// the same would have had the ref, and any other may belong to another item.
    pub fn stale(&self) -> Error {
        Error::StaleRef(self.describe_problem("is gone; take a new snapshot"))
    }
}

impl PagesGuard<'_> {
    /// Returns the element of a ref or a CSS selector. Its tab becomes the current one.
    pub async fn element(&mut self, name: &str) -> Result<Element, Error> {
        let number = match number_of(name) {
            Some(number) => number,
            None => self.select(name).await?,
        };
        let Some(RefEntry { document, label, .. }) = self.agent.refs.get(number) else {
            let problem =
                if self.agent.refs.was_given(number) { "is gone" } else { "was never given out" };
            return Err(Error::StaleRef(format!("e{number} {problem}; take a new snapshot")));
        };
        let element = Element { number, document: Arc::clone(document), label: label.clone() };
        if self.pages.state.borrow().tab(&element.document.tab).is_none() {
            return Err(Error::StaleRef(element.describe_problem("is gone with its tab")));
        }
        if self.tab().await?.id != element.document.tab {
            self.select_tab(&element.document.tab).await?;
        }
        Ok(element)
    }

    async fn select(&mut self, selector: &str) -> Result<u64, Error> {
        let tab = self.tab().await?;
        let pages = self.pages;
        let call_reader = async {
            let document = self.top(&tab).await?;
            let reserved = self.agent.refs.reserve();
            let found = self.call_reader(&document, "select", json!([selector, reserved])).await?;
            self.agent.refs.release(reserved, found["next"].as_u64().unwrap_or(reserved));
            Ok((document, found))
        };
        let (document, found) = pages.in_tab(&tab.id, super::READ_TIMEOUT, call_reader).await?;
        let selector = quote(&shorten(selector, 100));
        let Some(number) = found["ref"].as_u64() else {
            let count = found["matches"].as_u64().unwrap_or(0);
            return Err(Error::Invalid(format!(
                "{selector} is not a ref such as e12, and as a CSS selector it matches {count} elements, not one"
            )));
        };
        if self.agent.refs.get(number).is_none() {
            self.agent
                .refs
                .insert(number, RefEntry { document, label: selector, duplicates_before: 0 });
        }
        Ok(number)
    }

    /// Calls one of the reader's methods on an element, with one more argument.
    pub async fn query(
        &mut self,
        element: &Element,
        method: &str,
        argument: Value,
    ) -> Attempt<Value> {
        let arguments = json!([element.number, argument]);
        let mut answer = self.call_on_ref(element, method, &arguments).await?;
        if answer.is_none() {
            self.look_for_successors().await;
            answer = self.call_on_ref(element, method, &arguments).await?;
        }
        let answer = answer.ok_or_else(|| element.stale())?;
        if answer["invalid"].is_string() {
            return Err(Error::Invalid(element.describe_problem(&plain(&answer["invalid"]))));
        }
        Ok(problem_in(&answer).map_or(Ok(answer), Err))
    }

    /// Returns `None` if the element is gone.
    async fn call_on_ref(
        &self,
        element: &Element,
        method: &str,
        arguments: &Value,
    ) -> Result<Option<Value>, Error> {
        match self.call_reader(&element.document, method, arguments.clone()).await {
            Ok(answer) => Ok(Some(answer).filter(|answer| answer["stale"] != true)),
            Err(error) if error.is_refusal() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Reads the page, which passes the refs of elements that were rendered again to their successors.
    async fn look_for_successors(&mut self) {
        if let Ok(tab) = self.tab().await {
            let _ = Box::pin(self.capture(&tab, false)).await;
        }
    }

    /// Works like [`query`](Self::query), but retries until there is no problem or the deadline has
    /// passed.
    pub async fn query_until_ready(
        &mut self,
        element: &Element,
        method: &str,
        argument: Value,
        deadline: Instant,
    ) -> Result<Value, Error> {
        loop {
            match self.query(element, method, argument.clone()).await? {
                Ok(answer) => return Ok(answer),
                Err(problem) => wait_to_retry(element, &problem, deadline).await?,
            }
        }
    }

    /// Waits until the element is visible, still, uncovered and, if need be, enabled, and moves the
    /// pointer onto it.
    pub async fn move_to(
        &mut self,
        tab: &AttachedTab,
        element: &Element,
        enabled: bool,
        deadline: Instant,
    ) -> Result<(), Error> {
        loop {
            let problem = match self.locate(element, enabled).await? {
                Ok((inner, outer)) => {
                    self.move_pointer(tab, outer).await?;
                    // The pointer's arrival can itself bring up a cover.
                    match self.query(element, "recheck", json!(inner)).await? {
                        Ok(_) => return Ok(()),
                        Err(problem) => problem,
                    }
                }
                Err(problem) => problem,
            };
            wait_to_retry(element, &problem, deadline).await?;
        }
    }

    /// Returns a free point of the element, in its own frame's viewport and in the tab's.
    pub async fn locate(&mut self, element: &Element, enabled: bool) -> Attempt<(Point, Point)> {
        self.locate_with(element, "aim", json!(enabled)).await
    }

    /// Works like [`locate`](Self::locate), with one of the reader's ways to aim.
    pub async fn locate_with(
        &mut self,
        element: &Element,
        method: &str,
        argument: Value,
    ) -> Attempt<(Point, Point)> {
        let inner = match self.query(element, method, argument).await? {
            Ok(point) => point,
            Err(problem) => return Ok(Err(problem)),
        };
        let outer = self.map_to_top_frame(element, "through", inner.clone()).await?;
        let point =
            |value| Point::deserialize(value).map_err(|error| Error::from(CallError::from(error)));
        match outer {
            Ok(outer) => Ok(Ok((point(inner)?, point(outer)?))),
            Err(problem) => Ok(Err(problem)),
        }
    }

    /// Passes a point to `method` of each document around the element's own.
    pub async fn map_to_top_frame(
        &mut self,
        element: &Element,
        method: &str,
        mut point: Value,
    ) -> Attempt<Value> {
        let mut document = Arc::clone(&element.document);
        while let Some(parent) = document.parent.clone() {
            point = self
                .call_reader(&parent.document, method, json!([parent.reference, point]))
                .await?;
            if point["stale"] == true {
                return Err(element.stale());
            }
            if let Some(problem) = problem_in(&point) {
                return Ok(Err(format!("is in a frame that {problem}")));
            }
            document = parent.document;
        }
        Ok(Ok(point))
    }

    /// Returns the error for an element that has no line in a snapshot.
    pub async fn not_in_snapshot(&mut self, element: &Element) -> Error {
        let reason = "is hidden, or has no line of its own; take a snapshot without ref";
        self.query(element, "facts", Value::Null)
            .await
            .err()
            .unwrap_or(element.not_actionable(reason))
    }
}

/// Returns the number of a ref, in any of its spellings. Anything else is a CSS selector.
pub fn number_of(name: &str) -> Option<u64> {
    let bare = name.trim().trim_start_matches(['@', '[']).trim_start_matches("ref=");
    bare.trim_end_matches(']').strip_prefix('e')?.parse().ok()
}

/// Waits a moment before another try, or gives up with `problem` at the deadline.
pub async fn wait_to_retry(
    element: &Element,
    problem: &str,
    deadline: Instant,
) -> Result<(), Error> {
    if Instant::now() >= deadline {
        return Err(element.not_actionable(problem));
    }
    sleep(RETRY_INTERVAL).await;
    Ok(())
}

fn problem_in(answer: &Value) -> Option<String> {
    let problem = answer.get("problem")?;
    let cover = &answer["cover"];
    if cover.is_null() {
        return Some(plain(problem));
    }
    let reference =
        cover["ref"].as_u64().map(|number| format!(" [ref=e{number}]")).unwrap_or_default();
    Some(format!(
        "{} {} {}{reference}",
        plain(problem),
        plain(&cover["role"]),
        quote(&text(&cover["name"], 80))
    ))
}

/// Returns the reader's own words, which are not quoted and so are held to plain characters.
fn plain(words: &Value) -> String {
    text(words, 120).replace(|c: char| !c.is_ascii_alphanumeric() && !" ,;'<>-".contains(c), "")
}
