//! Who drives a session: its agent, or one person.

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::{
    Error, EventKind, HandBack, HumanOutcome, HumanRequest, Presence, RequestId, check_range, page,
};
use glovebox_browser::Relay;
use glovebox_platform::clock;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::events::SessionEvents;

const MAX_NOTE_CHARS: usize = 2000;

/// A waiting agent gives a person whose connection has dropped this long to come back.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Control {
    state: watch::Sender<ControlState>,
    /// The number of the viewer that has control. The screencast watches only this.
    controller: watch::Sender<Option<u64>>,
    relay: Relay,
    events: Arc<SessionEvents>,
}

/// Who is watching and who has control, which every viewer is told.
pub struct ControlState {
    pub holder: Option<Person>,
    request: Option<Request>,
    pub viewers: usize,
    admitted: u64,
    /// When the agent last stopped waiting.
    last_waited: Instant,
    /// Whether a rollback is about to replace the browser.
    is_takeover_blocked: bool,
    /// Whether the browser is about to end.
    is_closed: bool,
}

/// The agent's request for a person. One whose wait has run out stays open until the agent acts, so
/// that a hand-back between two calls is not lost.
struct Request {
    reason: String,
    is_awaited: bool,
    /// How many actions the agent had done when it asked.
    actions: usize,
    /// How control was last given up since then.
    answer: Option<HandBack>,
}

/// One viewer.
#[derive(Clone)]
pub struct Person {
    pub number: u64,
    pub link: String,
    pub request_id: RequestId,
}

/// Keeps people from taking control until it is dropped.
pub struct TakeoverBlock<'a>(&'a Control);

impl Drop for TakeoverBlock<'_> {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| state.is_takeover_blocked = false);
    }
}

/// Ends the wait for a request, and withdraws it unless it `stays`.
struct WaitGuard<'a> {
    control: &'a Control,
    stays: bool,
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        self.control.state.send_modify(|state| {
            let request = state.request.take().filter(|_| self.stays);
            state.request = request.map(|request| Request { is_awaited: false, ..request });
            state.last_waited = Instant::now();
        });
    }
}

impl Control {
    pub fn new(relay: Relay, events: Arc<SessionEvents>) -> Self {
        let state = ControlState {
            holder: None,
            request: None,
            viewers: 0,
            admitted: 0,
            last_waited: Instant::now(),
            is_takeover_blocked: false,
            is_closed: false,
        };
        Self {
            state: watch::Sender::new(state),
            controller: watch::Sender::new(None),
            relay,
            events,
        }
    }

    pub fn presence(&self) -> Presence {
        let state = self.state.borrow();
        Presence {
            viewers: state.viewers,
            human_in_control: state.holder.is_some(),
            human_requested: self.reason(&state).map(Into::into),
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<ControlState> {
        self.state.subscribe()
    }

    pub fn watch_controller(&self) -> watch::Receiver<Option<u64>> {
        self.controller.subscribe()
    }

    pub fn check_agent_drives(&self) -> Result<(), Error> {
        self.controller.borrow().map_or(Ok(()), |_| Err(page::Error::HumanInControl.into()))
    }

    /// Fails if a person has control. Otherwise nobody can take it until the result is dropped.
    pub fn block_takeover(&self) -> Result<TakeoverBlock<'_>, Error> {
        self.change(|state| {
            self.check_agent_drives()?;
            state.is_takeover_blocked = true;
            Ok(TakeoverBlock(self))
        })
    }

    /// Calls `work`, unless a person has control or is asked to take it. Nobody can take control
    /// between the check and the call.
    pub fn if_unattended<T>(&self, work: impl FnOnce(&ControlState) -> T) -> Result<T, Error> {
        let state = self.state.borrow();
        self.check_agent_drives()?;
        if state.is_agent_waiting() {
            return Err(Error::AlreadyRequested);
        }
        Ok(work(&state))
    }

    /// Why the agent wants a person, until one has handed back.
    pub fn reason<'a>(&self, state: &'a ControlState) -> Option<&'a str> {
        let request = state.request.as_ref().filter(|request| self.is_open(request))?;
        (!request.answer.as_ref().is_some_and(is_final)).then_some(&request.reason)
    }

    fn is_open(&self, request: &Request) -> bool {
        request.is_awaited || request.actions == self.events.action_count()
    }

    /// Lets nobody take or release control any more, so that the session's last event is its end.
    pub fn close(&self) {
        self.state.send_modify(|state| {
            state.is_closed = true;
            state.holder = None;
        });
    }

    pub fn is_held_by(&self, person: &Person) -> bool {
        *self.controller.borrow() == Some(person.number)
    }

    /// Since when the agent has not been waiting for a person; `None` while it is.
    pub fn not_waiting_since(&self) -> Option<Instant> {
        let state = self.state.borrow();
        (!state.is_agent_waiting()).then_some(state.last_waited)
    }

    /// Whoever is admitted must [`leave`](Self::leave).
    pub fn admit(
        &self,
        link: &str,
        max_viewers: usize,
        request_id: RequestId,
    ) -> Result<Person, Error> {
        self.change(|state| {
            if state.viewers >= max_viewers {
                return Err(Error::TooManyViewers(max_viewers));
            }
            state.viewers += 1;
            state.admitted += 1;
            Ok(Person { number: state.admitted, link: link.into(), request_id })
        })
    }

    pub fn leave(&self, person: &Person) {
        self.state.send_modify(|state| {
            state.viewers -= 1;
            if self.is_held_by(person) {
                self.give_back(state, person, HumanOutcome::Disconnected, None);
            }
        });
    }

    pub fn take(&self, person: &Person) -> Result<(), Error> {
        self.change(|state| match &state.holder {
            Some(holder) if holder.number == person.number => Ok(()),
            Some(_) => Err(Error::NoControl("someone else has control")),
            None if state.is_closed => Err(Error::NoControl("the session is ending")),
            None if state.is_takeover_blocked => {
                Err(Error::NoControl("the session is being rolled back"))
            }
            None if self.relay.is_paused() => Err(Error::SessionPaused),
            None => {
                state.holder = Some(person.clone());
                state.request.iter_mut().for_each(|request| request.answer = None);
                self.relay.set_person_in_control(true);
                self.controller.send_replace(Some(person.number));
                let link = person.link.clone();
                let request_id = person.request_id.to_string();
                self.events.record(&EventKind::ControlTaken { link, request_id });
                Ok(())
            }
        })
    }

    /// Hands control back. While nobody has it, this just answers the agent's request.
    pub fn release(&self, person: &Person, note: String) -> Result<(), Error> {
        check_range("the note's length", note.chars().count(), 0..=MAX_NOTE_CHARS)?;
        self.change(|state| {
            if state.holder.is_some() && !self.is_held_by(person) {
                return Err(Error::NoControl("someone else has control"));
            }
            let note = Some(note).filter(|note| !note.trim().is_empty());
            self.give_back(state, person, HumanOutcome::HandedBack, note);
            Ok(())
        })
    }

    /// Shows the agent's reason, and waits for a person to hand the browser back.
    pub async fn ask(
        &self,
        request: HumanRequest,
        request_id: RequestId,
    ) -> Result<HandBack, Error> {
        let wait = clock::seconds(request.wait_s()?);
        let reason = request.reason.trim().to_owned();
        let is_repeat = self.change(|state| {
            if state.is_agent_waiting() {
                return Err(Error::AlreadyRequested);
            }
            let earlier = state.request.take().filter(|earlier| self.is_open(earlier));
            let is_repeat = earlier.as_ref().is_some_and(|earlier| earlier.reason == reason);
            let actions = self.events.action_count();
            let answer = earlier.and_then(|earlier| earlier.answer);
            state.request =
                Some(Request { reason: reason.clone(), is_awaited: true, actions, answer });
            Ok(is_repeat)
        })?;
        let mut waiting = WaitGuard { control: self, stays: false };
        if !is_repeat {
            self.events
                .record(&EventKind::HumanRequested { reason, request_id: request_id.to_string() });
        }

        let answer = timeout(wait, self.answer()).await;
        waiting.stays = answer.is_err();
        let link = self.state.borrow().holder.as_ref().map(|person| person.link.clone());
        let outcome = match link {
            Some(_) => HumanOutcome::InControl,
            None => HumanOutcome::Timeout,
        };
        Ok(answer.ok().flatten().unwrap_or(HandBack { outcome, note: None, link }))
    }

    async fn answer(&self) -> Option<HandBack> {
        let mut state = self.subscribe();
        loop {
            let answer =
                state.wait_for(|state| state.answer().is_some()).await.ok()?.answer()?.clone();
            let has_left =
                |state: &ControlState| state.answer().is_some_and(|answer| !is_final(answer));
            if is_final(&answer)
                || timeout(RECONNECT_TIMEOUT, state.wait_for(|state| !has_left(state)))
                    .await
                    .is_err()
            {
                return Some(answer);
            }
        }
    }

    /// Gives control back to the agent if `person` has it, and answers the agent's request.
    fn give_back(
        &self,
        state: &mut ControlState,
        person: &Person,
        outcome: HumanOutcome,
        note: Option<String>,
    ) {
        let had_control = state.holder.take().is_some();
        if had_control {
            self.relay.set_person_in_control(false);
            self.controller.send_replace(None);
        }
        if had_control || self.reason(state).is_some() {
            self.events.record(&EventKind::ControlReleased {
                link: person.link.clone(),
                handed_back: outcome == HumanOutcome::HandedBack,
                request_id: person.request_id.to_string(),
            });
        }
        if let Some(request) = &mut state.request {
            request.answer = Some(HandBack { outcome, note, link: Some(person.link.clone()) });
        }
    }

    fn change<T>(
        &self,
        change: impl FnOnce(&mut ControlState) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut outcome = None;
        self.state.send_if_modified(|state| outcome.insert(change(state)).is_ok());
        outcome.expect("the closure has run")
    }
}

impl ControlState {
    fn is_agent_waiting(&self) -> bool {
        self.request.as_ref().is_some_and(|request| request.is_awaited)
    }

    fn answer(&self) -> Option<&HandBack> {
        self.request.as_ref()?.answer.as_ref()
    }
}

fn is_final(answer: &HandBack) -> bool {
    answer.outcome == HumanOutcome::HandedBack
}
