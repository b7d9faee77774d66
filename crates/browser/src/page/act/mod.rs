//! Carries out actions, each under one deadline, and reports what they changed.

mod arguments;
mod fields;
mod navigation;
mod pointer;
mod record;
mod script;

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::page::{Action, CallError, Error, Outcome, SnapshotQuery, Step, StepResult};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

pub use self::navigation::complete_url;
use self::pointer::PointerTarget;
use super::check_range;
use super::input::Click;
use super::paging::Paged;
use super::tabs::AttachedTab;
use super::{Pages, PagesGuard, READ_TIMEOUT, Uploads, changes, keys, view};
use crate::ActionRecord;

const MAX_STEPS: usize = 100;
const MAX_TIMEOUT_MS: u32 = 120_000;
const DEFAULT_TOKENS: u32 = 2500;
const ELEMENT_TIMEOUT: Duration = Duration::from_secs(5);
const LOAD_TIMEOUT: Duration = Duration::from_secs(30);

/// How long past its deadline an action may take to say what it was waiting for.
const GRACE: Duration = Duration::from_secs(2);

impl Pages {
    /// Carries out one action.
    pub async fn act(&self, step: Step, uploads: &dyn Uploads) -> Result<Outcome, Error> {
        arguments::check(&step.action)?;
        let budget = view::budget(step.max_tokens, DEFAULT_TOKENS)?;
        let timeout = self.timeout(&step)?;
        let mut guard = self.lock().await?;
        let before = guard.tab_ids();
        guard.ensure_baseline(&step.action).await;
        let result = guard.step(&step.action, timeout, uploads).await?;
        let lists_tabs = matches!(step.action, Action::Tabs { .. });
        Ok(Outcome { result, ..guard.outcome(budget, (!lists_tabs).then_some(before)).await? })
    }

    /// Carries out actions in order, up to the first that fails.
    pub async fn act_all(&self, steps: Vec<Step>, uploads: &dyn Uploads) -> Result<Outcome, Error> {
        check_range("the number of actions", steps.len(), 1, MAX_STEPS)?;
        steps.iter().try_for_each(|step| arguments::check(&step.action))?;
        let budget =
            view::budget(steps.iter().rev().find_map(|step| step.max_tokens), DEFAULT_TOKENS)?;
        let timeouts =
            steps.iter().map(|step| self.timeout(step)).collect::<Result<Vec<_>, _>>()?;
        let mut guard = self.lock().await?;
        let before = guard.tab_ids();
        let mut results = Vec::new();
        guard.ensure_baseline(&steps[0].action).await;
        for (step, timeout) in steps.iter().zip(timeouts) {
            match guard.step(&step.action, timeout, uploads).await {
                Ok(result) => {
                    results.push(StepResult { ok: true, result, ..StepResult::default() })
                }
                Err(error @ Error::Browser(CallError::Gone)) => return Err(error),
                Err(error) => {
                    let code = Some(error.code());
                    let detail = Some(error.to_string());
                    results.push(StepResult {
                        code,
                        detail,
                        rule: error.rule(),
                        load_failure: error.load_failure(),
                        ..StepResult::default()
                    });
                    break;
                }
            }
        }
        let failed_index = Some(results.iter().position(|result| !result.ok));
        let lists_tabs = steps.iter().any(|step| matches!(step.action, Action::Tabs { .. }));
        let outcome = guard.outcome(budget, (!lists_tabs).then_some(before)).await?;
        Ok(Outcome { results: Some(results), failed_index, ..outcome })
    }

    fn timeout(&self, step: &Step) -> Result<Duration, Error> {
        use Action::*;
        let asked = step
            .timeout_ms
            .map(|ms| check_range("timeout_ms", ms, 1, MAX_TIMEOUT_MS))
            .transpose()?;
        let default = match &step.action {
            Wait { time_ms: Some(ms), .. } => {
                let most = asked.unwrap_or(MAX_TIMEOUT_MS);
                LOAD_TIMEOUT + Duration::from_millis(check_range("time_ms", *ms, 0, most)?.into())
            }
            Navigate { .. }
            | Back {}
            | Forward {}
            | Reload {}
            | Wait { .. }
            | Evaluate { .. }
            | Tabs { .. } => LOAD_TIMEOUT,
            Upload { .. } | Type { slowly: true, .. } => LOAD_TIMEOUT,
            Click { delay_ms: Some(ms), count, double, .. } => {
                let clicks = u32::from(count.unwrap_or(1 + u8::from(*double)));
                let held_ms = ms * clicks;
                check_range(
                    "delay_ms of all clicks together",
                    held_ms,
                    0,
                    asked.unwrap_or(MAX_TIMEOUT_MS),
                )?;
                ELEMENT_TIMEOUT + Duration::from_millis(held_ms.into())
            }
            Fill { fields } => {
                ELEMENT_TIMEOUT + Duration::from_millis(200) * fields.len().min(MAX_STEPS) as u32
            }
            _ => ELEMENT_TIMEOUT,
        };
        Ok(asked.map_or(default * self.slowness, |ms| Duration::from_millis(ms.into())))
    }
}

impl PagesGuard<'_> {
    /// Takes a snapshot to compare changes with, if the agent acts before it has taken one.
    async fn ensure_baseline(&mut self, action: &Action) {
        let leaves =
            matches!(action, Action::Navigate { .. } | Action::Tabs { .. } | Action::Reload {});
        if self.agent.seen.is_none()
            && !leaves
            && let Ok(tab) = self.tab().await
        {
            self.agent.seen = self.capture(&tab, false).await.ok();
        }
    }

    async fn step(
        &mut self,
        action: &Action,
        timeout: Duration,
        uploads: &dyn Uploads,
    ) -> Result<Option<Value>, Error> {
        let pages = self.pages;
        let started = Instant::now();
        let deadline = started + timeout;
        let record = self.action_record(action);
        pages.relay.report(record.clone());
        // These futures hold every action's state, which is too much to move about on the stack.
        let work = Box::pin(self.dispatch(action, deadline, uploads));
        let mut person = pages.relay.person();
        let outcome = tokio::select! {
            biased;
            true = async { person.wait_for(|has_control| *has_control).await.is_ok() } => {
                Ok(Err(Error::HumanInControl))
            }
            outcome = timeout_at(deadline + GRACE * pages.slowness, work) => outcome,
        };
        if let (Ok(Err(Error::HumanInControl)), Action::Drag { .. }) = (&outcome, action) {
            let session = self.tab().await?.session;
            pages.cdp.notify(&session, "Input.setInterceptDrags", json!({"enabled": false})).await;
        }
        let result = outcome.unwrap_or(Err(Error::Unresponsive(timeout))).inspect_err(|error| {
            pages.relay.report(ActionRecord { error: Some(error.code()), ..record })
        })?;

        let tab = self.tab().await?;
        let is_navigation = matches!(action, Action::Navigate { .. });
        let limit = if is_navigation { deadline } else { started + READ_TIMEOUT * pages.slowness };
        match pages.unless_blocked(&tab.id, self.settle(&tab, started, limit)).await {
            Err(error @ Error::Browser(CallError::Gone)) => Err(error),
            _ => Ok(result),
        }
    }

    /// Some actions work on a tab that cannot answer. For the rest, a dialog or the tab's closing
    /// is an obstacle if it comes first, and their outcome if it comes after.
    async fn dispatch(
        &mut self,
        action: &Action,
        deadline: Instant,
        uploads: &dyn Uploads,
    ) -> Result<Option<Value>, Error> {
        let pages = self.pages;
        let mut tab = self.tab().await?;
        match action {
            Action::Dialog { accept, text } => {
                return self.answer_dialog(&tab, *accept, text.as_deref()).await.map(|()| None);
            }
            Action::Tabs { action, index, url } => {
                self.change_tabs(*action, *index).await?;
                let Some(url) = url else { return Ok(None) };
                tab = self.tab().await?;
                return self.navigate(&tab, url, deadline).await.map(|()| None);
            }
            Action::Navigate { .. } | Action::Reload {} => self.recover(&tab).await?,
            _ => {}
        }
        if let Some(name) = subject(action) {
            self.element(name).await?;
            tab = self.tab().await?;
        }
        if let Some(blocking_error) = pages.state.borrow().blocking_error(&tab.id) {
            return Err(blocking_error);
        }
        match pages
            .unless_blocked(&tab.id, Box::pin(self.perform(&tab, action, deadline, uploads)))
            .await
        {
            Err(Error::DialogOpen(_) | Error::TabClosed)
                if self.agent.has_acted && !self.agent.has_more =>
            {
                Ok(None)
            }
            Err(error) if error.is_refusal() && pages.state.borrow().tab(&tab.id).is_none() => {
                Ok(None)
            }
            outcome => outcome,
        }
    }

    async fn perform(
        &mut self,
        tab: &AttachedTab,
        action: &Action,
        deadline: Instant,
        uploads: &dyn Uploads,
    ) -> Result<Option<Value>, Error> {
        self.agent.has_more = matches!(action, Action::Type { submit: true, .. });
        // An action that waits for its element sets this itself once it has sent input.
        self.agent.has_acted =
            subject(action).is_none() || matches!(action, Action::Evaluate { .. });
        match action {
            Action::Navigate { url } => self.navigate(tab, url, deadline).await?,
            Action::Back {} => self.traverse(tab, -1).await?,
            Action::Forward {} => self.traverse(tab, 1).await?,
            Action::Reload {} => self.reload(tab).await?,
            Action::Click { r#ref, x, y, button, double, count, delay_ms, modifiers } => {
                let target = PointerTarget { name: r#ref.as_deref(), x: *x, y: *y };
                let point = self.point_at(tab, target, true, deadline).await?;
                let click = Click {
                    button: *button,
                    count: count.unwrap_or(if *double { 2 } else { 1 }),
                    delay: Duration::from_millis(delay_ms.unwrap_or(0).into()),
                    modifiers,
                };
                self.click(tab, point, click).await?;
            }
            Action::Hover { r#ref, x, y } => {
                let target = PointerTarget { name: r#ref.as_deref(), x: *x, y: *y };
                self.point_at(tab, target, false, deadline).await?;
            }
            Action::Type { r#ref, text, slowly, submit } => {
                self.type_into(tab, r#ref, text, *slowly, deadline).await?;
                if *submit {
                    self.agent.has_more = false;
                    self.press(tab, &keys::chord("Enter")?).await?;
                }
            }
            Action::Fill { fields } => self.fill(tab, fields, deadline).await?,
            Action::Press { key, r#ref } => {
                self.press_in(tab, key, r#ref.as_deref(), deadline).await?
            }
            Action::Select { r#ref, values } => self.choose(r#ref, values, deadline).await?,
            Action::Check { r#ref, checked } => {
                self.check(tab, r#ref, checked.unwrap_or(true), deadline).await?
            }
            Action::Scroll { r#ref, dx, dy } => {
                self.scroll(tab, r#ref.as_deref(), *dx, *dy).await?
            }
            Action::Drag { r#ref, x, y, to_ref, dx, dy } => {
                let target = PointerTarget { name: r#ref.as_deref(), x: *x, y: *y };
                self.drag(tab, target, to_ref.as_deref(), *dx, *dy, deadline).await?;
            }
            Action::Upload { r#ref, paths } => {
                self.upload(tab, r#ref.as_deref(), paths, uploads, deadline).await?
            }
            Action::Wait { time_ms, text, text_gone, url } => {
                self.wait(
                    tab,
                    *time_ms,
                    text.as_deref(),
                    text_gone.as_deref(),
                    url.as_deref(),
                    deadline,
                )
                .await?;
            }
            Action::Evaluate { expression, r#ref } => {
                return self.evaluate(tab, expression, r#ref.as_deref(), deadline).await.map(Some);
            }
            Action::Resize { width, height } => {
                let width = check_range("width", *width, 100, 8192)?;
                let height = check_range("height", *height, 100, 8192)?;
                let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 0, "mobile": false});
                self.call(&tab.session, "Emulation.setDeviceMetricsOverride", metrics).await?;
            }
            Action::Dialog { .. } | Action::Tabs { .. } => {}
        }
        Ok(None)
    }

    async fn answer_dialog(
        &self,
        tab: &AttachedTab,
        accept: bool,
        text: Option<&str>,
    ) -> Result<(), Error> {
        let dialog = self.pages.state.borrow().tab(&tab.id).and_then(|tab| tab.dialog.clone());
        let takes_text = accept && dialog.as_ref().is_none_or(|dialog| dialog.r#type == "prompt");
        if text.is_some_and(|text| !text.is_empty()) && !takes_text {
            return Err(Error::Invalid("text is only for accepting a prompt; leave it out".into()));
        }
        let text = text
            .map(String::from)
            .or(dialog.map(|dialog| dialog.default_value))
            .unwrap_or_default();
        let answer = json!({"accept": accept, "promptText": text});
        match self.call(&tab.session, "Page.handleJavaScriptDialog", answer).await {
            Err(error) if error.is_refusal() => {
                Err(Error::NothingToAnswer("no dialog is open in this tab"))
            }
            outcome => outcome.map(drop),
        }
    }

    /// Builds an action's result. The tabs are listed unless they are the same as `before`.
    async fn outcome(
        &mut self,
        budget: usize,
        before: Option<Vec<String>>,
    ) -> Result<Outcome, Error> {
        let tab = self.tab().await?;
        let mut outcome = Outcome::default();
        (outcome.url, outcome.title) = self.address(&tab.id);
        match self.capture(&tab, false).await {
            Ok(now) => {
                outcome.url = now.url.clone();
                outcome.title = now.title.clone();
                let seen = self.agent.seen.replace(Arc::clone(&now));
                let describe = move || match seen.filter(|seen| Arc::ptr_eq(&seen.top, &now.top)) {
                    Some(seen) => (changes::describe(&seen.lines, &now.lines, budget), None),
                    None => {
                        let (snapshot, rest) =
                            Paged::first(&now, now.lines.clone(), SnapshotQuery::default(), budget);
                        (snapshot.text, rest)
                    }
                };
                let (changes, rest) =
                    tokio::task::spawn_blocking(describe).await.map_err(|_| CallError::Gone)?;
                outcome.changes = changes;
                self.agent.paged = rest.or(self.agent.paged.take());
            }
            Err(Error::DialogOpen(dialog)) => outcome.dialog = Some(dialog),
            Err(error @ Error::Browser(CallError::Gone)) => return Err(error),
            // The action itself has happened, and must not be tried again.
            Err(error) => outcome.changes = format!("- [{error}]"),
        }
        outcome.file_chooser =
            self.pages.state.borrow().tab(&tab.id).is_some_and(|tab| tab.chooser.is_some());
        if before != Some(self.tab_ids()) {
            outcome.tabs = Some(self.tabs().await);
        }
        Ok(outcome)
    }
}

/// Returns the ref that an action is on, which decides its tab.
fn subject(action: &Action) -> Option<&str> {
    use Action::*;
    match action {
        Type { r#ref, .. } | Select { r#ref, .. } | Check { r#ref, .. } => Some(r#ref),
        Click { r#ref, .. } | Hover { r#ref, .. } | Press { r#ref, .. } | Scroll { r#ref, .. } => {
            r#ref.as_deref()
        }
        Drag { r#ref, .. } | Upload { r#ref, .. } | Evaluate { r#ref, .. } => r#ref.as_deref(),
        Fill { fields } => fields.first().map(|field| field.r#ref.as_str()),
        _ => None,
    }
}
