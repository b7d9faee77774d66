//! Who drives a session: its agent, or one person.

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::{
    Error, EventKind, HandBack, HumanOutcome, HumanRequest, Presence, RequestId, page,
};
use glovebox_browser::Relay;
use glovebox_platform::clock;
use glovebox_platform::webhooks::WebhookEvent;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::context::SessionContext;
use crate::screencast::Screencast;

/// A person whose viewer has closed or lost its connection keeps control for this long, so that the
/// agent does not act in the middle of a login because of a reload.
pub const RECONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Control {
    state: watch::Sender<ControlState>,
    /// The number of the viewer that has control. The screencast watches only this.
    controller: watch::Sender<Option<u64>>,
    relay: Relay,
    session: Arc<SessionContext>,
}

/// Who is watching and who has control, which every viewer is told.
pub struct ControlState {
    pub holder: Option<Holder>,
    request: Option<Request>,
    /// The viewers that are connected.
    viewers: Vec<Person>,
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

/// The person who has control.
pub struct Holder {
    pub person: Person,
    /// The person's dialogs and viewport last only as long as the screencast.
    _screencast: Arc<Screencast>,
}

/// One connection of one viewer.
#[derive(Clone)]
pub struct Person {
    /// The viewer's number, which it keeps when it reconnects while it has control.
    pub number: u64,
    /// The connection's own number.
    connection: u64,
    pub link: String,
    /// The secret by which the viewer is recognised when it reconnects.
    viewer_id: Option<String>,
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
    pub fn new(relay: Relay, session: Arc<SessionContext>) -> Self {
        let state = ControlState {
            holder: None,
            request: None,
            viewers: Vec::new(),
            admitted: 0,
            last_waited: Instant::now(),
            is_takeover_blocked: false,
            is_closed: false,
        };
        Self {
            state: watch::Sender::new(state),
            controller: watch::Sender::new(None),
            relay,
            session,
        }
    }

    pub fn presence(&self) -> Presence {
        let state = self.state.borrow();
        Presence {
            viewers: state.viewer_count(),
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
        let outcome = request.answer.as_ref().map(|answer| answer.outcome);
        (outcome != Some(HumanOutcome::HandedBack)).then_some(&request.reason)
    }

    fn is_open(&self, request: &Request) -> bool {
        request.is_awaited || request.actions == self.session.events.action_count()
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

    /// Admits a viewer, which must [`leave`](Self::leave). If it is known by its `viewer_id`, it takes
    /// the place of its earlier connection, and has control if that had.
    pub fn admit(
        &self,
        link: &str,
        viewer_id: Option<String>,
        max_viewers: usize,
        request_id: RequestId,
    ) -> Result<Person, Error> {
        let is_same = |other: &Person| {
            viewer_id.is_some() && other.viewer_id == viewer_id && other.link == link
        };
        self.change(|state| {
            let holder = state.holder.as_mut().filter(|holder| is_same(&holder.person));
            let others = state.viewers.iter().filter(|other| !is_same(other)).count();
            if others >= max_viewers && holder.is_none() {
                return Err(Error::TooManyViewers(max_viewers));
            }
            state.admitted += 1;
            let person = Person {
                number: holder.as_ref().map_or(state.admitted, |holder| holder.person.number),
                connection: state.admitted,
                link: link.into(),
                viewer_id: viewer_id.clone(),
                request_id,
            };
            if let Some(holder) = holder {
                holder.person = person.clone();
            }
            state.viewers.retain(|other| !is_same(other));
            state.viewers.push(person.clone());
            Ok(person)
        })
    }

    /// Waits until the viewer has connected again, which makes this connection obsolete.
    pub async fn replaced(&self, person: &Person) {
        let _ = self.subscribe().wait_for(|state| !state.is_connected(person)).await;
    }

    /// Ends a connection, and returns whether it has control. If so, the caller must
    /// [`give_up_on`](Self::give_up_on) it in time.
    pub fn leave(&self, person: &Person) -> bool {
        self.state.send_modify(|state| {
            state.viewers.retain(|other| other.connection != person.connection);
        });
        self.state.borrow().is_held_on(person)
    }

    /// Returns control to the agent, unless someone has taken it or come back since `person` left.
    pub fn give_up_on(&self, person: &Person) {
        self.state.send_modify(|state| {
            if state.is_held_on(person) {
                self.give_back(state, person, HumanOutcome::Disconnected);
            }
        });
    }

    /// Takes control from the agent, or from a person who has left.
    pub fn take(&self, person: &Person, screencast: Arc<Screencast>) -> Result<(), Error> {
        self.change(|state| {
            match &state.holder {
                Some(holder) if holder.person.number == person.number => return Ok(()),
                Some(holder) if state.is_holder_away() => {
                    self.record_release(&holder.person, HumanOutcome::Disconnected)
                }
                Some(_) => return Err(Error::NoControl("someone else has control")),
                None if state.is_closed => return Err(Error::NoControl("the session is ending")),
                None if state.is_takeover_blocked => {
                    return Err(Error::NoControl("the session is being rolled back"));
                }
                None if self.relay.is_paused() => return Err(Error::SessionPaused),
                None => {}
            }
            state.holder = Some(Holder { person: person.clone(), _screencast: screencast });
            state.request.iter_mut().for_each(|request| request.answer = None);
            self.relay.set_person_in_control(true);
            self.controller.send_replace(Some(person.number));
            let link = person.link.clone();
            let request_id = person.request_id.to_string();
            self.session.events.record(&EventKind::ControlTaken { link, request_id });
            Ok(())
        })
    }

    /// Hands control back. While nobody has it, this just answers the agent's request.
    pub fn release(&self, person: &Person, note: &str) -> Result<(), Error> {
        self.change(|state| {
            if state.holder.is_some() && !self.is_held_by(person) {
                return Err(Error::NoControl("someone else has control"));
            }
            self.add_note(state, person, note, None)?;
            self.give_back(state, person, HumanOutcome::HandedBack);
            Ok(())
        })
    }

    /// Leaves a note for the agent. A second note with the same `id` is ignored.
    pub fn leave_note(&self, person: &Person, note: &str, id: &str) -> Result<(), Error> {
        self.add_note(&self.state.borrow(), person, note, Some(id))
    }

    fn add_note(
        &self,
        state: &ControlState,
        person: &Person,
        note: &str,
        id: Option<&str>,
    ) -> Result<(), Error> {
        // An agent that has only CDP gets no answers that could carry the note.
        if self.session.notes.add(note, id)? && self.reason(state).is_none() {
            let event = EventKind::NoteLeft { link: person.link.clone(), note: note.into() };
            self.session.events.record(&event);
        }
        Ok(())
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
            let actions = self.session.events.action_count();
            let answer = earlier.and_then(|earlier| earlier.answer);
            state.request =
                Some(Request { reason: reason.clone(), is_awaited: true, actions, answer });
            Ok(is_repeat)
        })?;
        let mut waiting = WaitGuard { control: self, stays: false };
        if !is_repeat {
            let event =
                WebhookEvent::HumanRequested { session_id: &self.session.id, reason: &reason };
            self.session.webhooks.post(&self.session.tenant, &event);
            self.session
                .events
                .record(&EventKind::HumanRequested { reason, request_id: request_id.to_string() });
        }

        let answer = timeout(wait, self.answer()).await;
        waiting.stays = answer.is_err();
        let link = self.state.borrow().holder.as_ref().map(|holder| holder.person.link.clone());
        let outcome = match link {
            Some(_) => HumanOutcome::InControl,
            None => HumanOutcome::Timeout,
        };
        let answer = answer.ok().flatten().unwrap_or(HandBack { outcome, note: None, link });
        let note = Some(self.session.notes.take().join("\n")).filter(|note| !note.is_empty());
        Ok(HandBack { note, ..answer })
    }

    async fn answer(&self) -> Option<HandBack> {
        self.subscribe().wait_for(|state| state.answer().is_some()).await.ok()?.answer().cloned()
    }

    /// Gives control back to the agent if `person` has it, and answers the agent's request.
    fn give_back(&self, state: &mut ControlState, person: &Person, outcome: HumanOutcome) {
        let had_control = state.holder.take().is_some();
        if had_control {
            self.relay.set_person_in_control(false);
            self.controller.send_replace(None);
        }
        if had_control || self.reason(state).is_some() {
            self.record_release(person, outcome);
        }
        if let Some(request) = &mut state.request {
            request.answer =
                Some(HandBack { outcome, note: None, link: Some(person.link.clone()) });
        }
    }

    fn record_release(&self, person: &Person, outcome: HumanOutcome) {
        self.session.events.record(&EventKind::ControlReleased {
            link: person.link.clone(),
            handed_back: outcome == HumanOutcome::HandedBack,
            request_id: person.request_id.to_string(),
        });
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
    pub fn viewer_count(&self) -> usize {
        self.viewers.len()
    }

    /// Returns the id of the link whose viewer has control.
    pub fn controlling_link(&self) -> Option<&str> {
        self.holder.as_ref().map(|holder| holder.person.link.as_str())
    }

    /// Returns whether a person has control, but no connection.
    pub fn is_holder_away(&self) -> bool {
        self.holder.as_ref().is_some_and(|holder| !self.is_connected(&holder.person))
    }

    pub fn is_agent_waiting(&self) -> bool {
        self.request.as_ref().is_some_and(|request| request.is_awaited)
    }

    fn is_connected(&self, person: &Person) -> bool {
        self.viewers.iter().any(|other| other.connection == person.connection)
    }

    /// Returns whether control belongs to this very connection, and not to a later one of its viewer.
    fn is_held_on(&self, person: &Person) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.person.connection == person.connection)
    }

    fn answer(&self) -> Option<&HandBack> {
        self.request.as_ref()?.answer.as_ref()
    }
}
