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
pub struct Element {
    pub number: u64,
    pub document: Arc<Document>,
    label: String,
    duplicates_before: usize,
}

/// A point in a viewport, in CSS pixels.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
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
}

impl PagesGuard<'_> {
    /// Returns the element of a ref or a CSS selector. Its tab becomes the current one.
    pub async fn element(&mut self, name: &str) -> Result<Element, Error> {
        let number = match number_of(name) {
            Some(number) => number,
            None => self.select(name).await?,
        };
        let Some(RefEntry { document, label, duplicates_before }) = self.agent.refs.get(number)
        else {
            let problem =
                if self.agent.refs.was_given(number) { "is gone" } else { "was never given out" };
            return Err(Error::StaleRef(format!("e{number} {problem}; take a new snapshot")));
        };
        let element = Element {
            number,
            document: Arc::clone(document),
            label: label.clone(),
            duplicates_before: *duplicates_before,
        };
        if self.pages.state.borrow().tab(&element.document.tab).is_none() {
            return Err(Error::StaleRef(element.describe_problem("is gone with its tab")));
        }
        if self.tab().await?.id != element.document.tab {
            self.select_tab(element.document.tab.clone()).await?;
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
        let (document, found) =
            pages.within(super::READ_TIMEOUT, pages.unless_blocked(&tab.id, call_reader)).await?;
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
        let answer = match self
            .call_reader(&element.document, method, json!([element.number, argument]))
            .await
        {
            Err(error) if error.is_refusal() => json!({"stale": true}),
            outcome => outcome?,
        };
        if answer["stale"] == true {
            return Err(self.stale(element).await);
        }
        if answer["invalid"].is_string() {
            return Err(Error::Invalid(element.describe_problem(&plain(&answer["invalid"]))));
        }
        Ok(problem_in(&answer).map_or(Ok(answer), Err))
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
    ) -> Result<Point, Error> {
        loop {
            let problem = match self.locate(element, enabled).await? {
                Ok((inner, outer)) => {
                    self.move_pointer(tab, outer, 0).await?;
                    // The pointer's arrival can itself bring up a cover.
                    match self.query(element, "recheck", json!(inner)).await? {
                        Ok(_) => return Ok(outer),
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
        let inner = match self.query(element, "aim", json!(enabled)).await? {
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
                return Err(self.stale(element).await);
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
            .unwrap_or(Error::NotActionable(element.describe_problem(reason)))
    }

    /// Returns the error for an element that is gone, with what has most likely taken its place.
    pub async fn stale(&mut self, element: &Element) -> Error {
        let Ok(capture) = async {
            let tab = self.tab().await?;
            self.capture(&tab, false).await
        }
        .await
        else {
            return Error::StaleRef(element.describe_problem("is gone; take a new snapshot"));
        };
        let duplicates = capture
            .lines
            .iter()
            .filter(|line| line.reference != 0 && line.label() == element.label);
        let duplicates: Vec<_> = duplicates.collect();
        Error::StaleRef(element.describe_problem(
            &match duplicates.get(element.duplicates_before).or(duplicates.last()) {
                Some(duplicate) => {
                    format!("is gone; its likely replacement is {}", &duplicate.to_string()[2..])
                }
                None => "is gone; take a new snapshot".into(),
            },
        ))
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
        return Err(Error::NotActionable(element.describe_problem(problem)));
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
