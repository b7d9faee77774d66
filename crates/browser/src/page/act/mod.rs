//! Carries out actions, each under one deadline, and reports what they changed.

mod arguments;
mod effects;
mod fields;
mod login;
mod navigation;
mod outcome;
mod pointer;
mod record;
mod script;

use std::time::Duration;

use glovebox_api::page::{Action, CallError, Error, Outcome, Step, StepResult};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

pub use self::effects::Expected;
pub use self::navigation::complete_url;
use self::outcome::Beginning;
use self::pointer::{Drag, PointerTarget};
use super::check_range;
use super::input::Click;
use super::tabs::AttachedTab;
use super::{Pages, PagesGuard, READ_TIMEOUT, Uploads, keys, view};
use crate::ActionRecord;
use crate::relay::TabSize;

const MAX_STEPS: usize = 100;
const MAX_TIMEOUT_MS: u32 = 120_000;
const DEFAULT_TOKENS: u32 = 2500;
const ELEMENT_TIMEOUT: Duration = Duration::from_secs(5);
const LOAD_TIMEOUT: Duration = Duration::from_secs(30);

/// Libraries that tell a drag from a click or a scroll by a hold wait for up to half a second.
const DRAG_DELAY_MS: u32 = 600;

/// How long past its deadline an action may take to say what it was waiting for.
const GRACE: Duration = Duration::from_secs(2);

impl Pages {
    /// Carries out one action.
    pub async fn act(&self, step: Step, uploads: &dyn Uploads) -> Result<Outcome, Error> {
        arguments::check(&step.action)?;
        let budget = view::budget(step.max_tokens, DEFAULT_TOKENS)?;
        let timeout = self.timeout(&step)?;
        let mut guard = self.lock().await?;
        let beginning = guard.begin(std::slice::from_ref(&step)).await;
        let result = guard.step(&step, timeout, uploads).await?;
        Ok(Outcome { result, ..guard.outcome(budget, beginning).await? })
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
        let beginning = guard.begin(&steps).await;
        let mut results = Vec::new();
        for (step, timeout) in steps.iter().zip(timeouts) {
            match guard.step(step, timeout, uploads).await {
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
                    // The rest of the list would have released what this part has pressed.
                    let tab = guard.tab().await?;
                    guard.abandon_input(&tab).await;
                    break;
                }
            }
        }
        let failed_index = Some(results.iter().position(|result| !result.ok));
        let outcome = guard.outcome(budget, beginning).await?;
        Ok(Outcome { results: Some(results), failed_index, ..outcome })
    }

    fn timeout(&self, step: &Step) -> Result<Duration, Error> {
        use Action::*;
        let asked = step
            .timeout_ms
            .map(|ms| check_range("timeout_ms", ms, 1, MAX_TIMEOUT_MS))
            .transpose()?;
        let holding = |held_ms: u32| {
            let most = asked.unwrap_or(MAX_TIMEOUT_MS);
            check_range("delay_ms of all presses together", held_ms, 0, most)?;
            Ok::<_, Error>(ELEMENT_TIMEOUT + Duration::from_millis(held_ms.into()))
        };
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
            Upload { .. } | Login { .. } => LOAD_TIMEOUT,
            Type { slowly: true, .. } | Type { r#ref: None, .. } => LOAD_TIMEOUT,
            Click { delay_ms: Some(ms), count, double, .. } => {
                holding(ms * u32::from(count.unwrap_or(1 + u8::from(*double))))?
            }
            Press { delay_ms: Some(ms), count, .. } => holding(ms * u32::from(count.unwrap_or(1)))?,
            Drag { delay_ms, .. } => holding(delay_ms.unwrap_or(0))?,
            Fill { fields } => {
                ELEMENT_TIMEOUT + Duration::from_millis(200) * fields.len().min(MAX_STEPS) as u32
            }
            _ => ELEMENT_TIMEOUT,
        };
        Ok(asked.map_or(default * self.slowness, |ms| Duration::from_millis(ms.into())))
    }
}

impl PagesGuard<'_> {
    /// Notes what the actions start from. If the agent has taken no snapshot, this takes one to
    /// compare changes with.
    async fn begin(&mut self, steps: &[Step]) -> Beginning {
        use Action::{Navigate, Reload, Tabs};
        self.agent.notes.clear();
        let tabs = self.tab_ids();
        let leaves = matches!(steps[0].action, Navigate { .. } | Tabs { .. } | Reload {});
        if self.agent.seen.is_none()
            && !leaves
            && let Ok(tab) = self.tab().await
            && let Ok(capture) = self.capture(&tab, false).await
        {
            self.mark_seen(&capture, true);
        }
        Beginning {
            tabs,
            lists_tabs: steps.iter().any(|step| matches!(step.action, Tabs { .. })),
            requests: self.pages.state.borrow().traffic.count(),
        }
    }

    async fn step(
        &mut self,
        Step { action, timeout_ms, .. }: &Step,
        timeout: Duration,
        uploads: &dyn Uploads,
    ) -> Result<Option<Value>, Error> {
        self.agent.expected = None;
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
        let tab = self.tab().await?;
        let outcome =
            outcome.unwrap_or_else(|_| Err(pages.state.borrow().explain_silence(&tab.id, timeout)));
        if let Err(error) = &outcome {
            pages.relay.report(ActionRecord { error: Some(error.code()), ..record });
            if matches!(error, Error::HumanInControl) || matches!(action, Action::Drag { .. }) {
                self.abandon_input(&tab).await;
            }
        }
        let result = outcome?;

        let limit = match (action, timeout_ms) {
            (Action::Navigate { .. }, _) => deadline,
            (_, Some(_)) => deadline.max(Instant::now() + ELEMENT_TIMEOUT * pages.slowness),
            (_, None) => started + READ_TIMEOUT * pages.slowness,
        };
        let has_typed = matches!(action, Action::Type { submit: false, .. });
        match pages.unless_blocked(&tab.id, self.settle(&tab, started, limit, has_typed)).await {
            Err(error @ Error::Browser(CallError::Gone)) => return Err(error),
            Err(_) => {}
            Ok(()) => self.note_scrolling(&tab).await,
        }
        Ok(result)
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
                let navigation = self.navigate(&tab, url, deadline);
                return tokio::select! {
                    outcome = navigation => outcome.map(|()| None),
                    () = pages.until_held(&tab.id, true) => Ok(None),
                };
            }
            Action::Navigate { .. } | Action::Reload {} => self.recover(&tab).await?,
            // If the time runs out, the error below says what is still waited for.
            Action::Wait { .. } => _ = timeout_at(deadline, pages.until_held(&tab.id, false)).await,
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
            Err(Error::DialogOpen(_) | Error::TabClosed | Error::AwaitingApproval(_))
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
                self.point_at(tab, target, true, deadline).await?;
                let click = Click {
                    button: *button,
                    count: count.unwrap_or(if *double { 2 } else { 1 }),
                    delay: Duration::from_millis(delay_ms.unwrap_or(0).into()),
                    modifiers,
                };
                self.click(tab, click).await?;
            }
            Action::Hover { r#ref, x, y } => {
                let target = PointerTarget { name: r#ref.as_deref(), x: *x, y: *y };
                self.point_at(tab, target, false, deadline).await?;
            }
            Action::MouseDown { r#ref, x, y, button } => {
                let target = PointerTarget { name: r#ref.as_deref(), x: *x, y: *y };
                self.point_at_any(tab, target, deadline).await?;
                self.press_button(tab, *button).await?;
            }
            Action::MouseUp { r#ref, x, y, button } => {
                let target = PointerTarget { name: r#ref.as_deref(), x: *x, y: *y };
                self.point_at_any(tab, target, deadline).await?;
                self.release_button(tab, *button).await?;
            }
            Action::Type { r#ref, text, slowly, submit } => {
                match r#ref {
                    Some(name) => self.type_into(tab, name, text, *slowly, deadline).await?,
                    None => self.type_at_focus(tab, text, deadline).await?,
                }
                if *submit {
                    self.agent.has_more = false;
                    self.tap(tab, "Enter").await?;
                }
            }
            Action::Fill { fields } => self.fill(tab, fields, deadline).await?,
            Action::Press { key, r#ref, count, delay_ms } => {
                let chord = keys::chord(key)?;
                self.focus(r#ref.as_deref(), deadline).await?;
                let delay = Duration::from_millis(delay_ms.unwrap_or(0).into());
                for _ in 0..count.unwrap_or(1) {
                    self.press(tab, &chord, delay).await?;
                }
            }
            Action::KeyDown { key } => self.set_keys(tab, key, true).await?,
            Action::KeyUp { key } => self.set_keys(tab, key, false).await?,
            Action::Login { username, password } => {
                self.log_in(tab, username, password, deadline).await?
            }
            Action::Select { r#ref, values } => self.choose(tab, r#ref, values, deadline).await?,
            Action::Check { r#ref, checked } => {
                self.check(tab, r#ref, checked.unwrap_or(true), deadline).await?
            }
            Action::Scroll { r#ref, x, y, dx, dy } => {
                let target = PointerTarget { name: r#ref.as_deref(), x: *x, y: *y };
                self.scroll(tab, target, *dx, *dy).await?
            }
            Action::Drag { r#ref, x, y, to_ref, dx, dy, delay_ms } => {
                let drag = Drag {
                    from: PointerTarget { name: r#ref.as_deref(), x: *x, y: *y },
                    to: to_ref.as_deref(),
                    dx: *dx,
                    dy: *dy,
                    delay: Duration::from_millis(delay_ms.unwrap_or(DRAG_DELAY_MS).into()),
                };
                self.drag(tab, drag, deadline).await?;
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
                self.resize(tab, TabSize { width, height }).await?;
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
}

/// Returns the ref that an action is on, which decides its tab.
fn subject(action: &Action) -> Option<&str> {
    use Action::*;
    match action {
        Select { r#ref, .. } | Check { r#ref, .. } => Some(r#ref),
        Type { r#ref, .. } | MouseDown { r#ref, .. } | MouseUp { r#ref, .. } => r#ref.as_deref(),
        Click { r#ref, .. } | Hover { r#ref, .. } | Press { r#ref, .. } | Scroll { r#ref, .. } => {
            r#ref.as_deref()
        }
        Drag { r#ref, .. } | Upload { r#ref, .. } | Evaluate { r#ref, .. } => r#ref.as_deref(),
        Fill { fields } => fields.first().map(|field| field.r#ref.as_str()),
        _ => None,
    }
}
