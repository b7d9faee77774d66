//! Who drives a session: its agent, or one person.

use std::sync::Arc;
use std::time::Duration;

use glovebox_browser::{Relay, page};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::events::Journal;
use crate::model::{HandBack, Happening, HumanOutcome, HumanRequest};
use crate::plan::within;
use crate::{Error, RequestId};

const MAX_REASON: u32 = 1000;
const MAX_NOTE: u32 = 2000;
const DEFAULT_WAIT_S: u32 = 300;
const MAX_WAIT_S: u32 = 3600;

/// A waiting agent gives a person whose connection has dropped this long to come back.
const RETURN: Duration = Duration::from_secs(10);

pub struct Control {
    room: watch::Sender<Room>,
    /// The holder's number, apart from the rest, for the screen.
    turn: watch::Sender<Option<u64>>,
    relay: Relay,
    journal: Arc<Journal>,
}

/// What every viewer is told.
pub struct Room {
    pub holder: Option<Person>,
    request: Option<Request>,
    pub viewers: usize,
    admitted: u64,
    /// When the agent last stopped waiting.
    unasked: Instant,
    is_closed: bool,
}

/// The agent's request for a person. One whose wait has run out stands until the agent acts, so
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

/// Ends the wait for a request, and withdraws it unless it `stays`.
struct Asking<'a> {
    control: &'a Control,
    stays: bool,
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.control.room.send_modify(|room| {
            let request = room.request.take().filter(|_| self.stays);
            room.request = request.map(|request| Request { is_awaited: false, ..request });
            room.unasked = Instant::now();
        });
    }
}

impl Control {
    pub fn new(relay: Relay, journal: Arc<Journal>) -> Self {
        let (holder, request, viewers, admitted, is_closed) = Default::default();
        let room = Room { holder, request, viewers, admitted, is_closed, unasked: Instant::now() };
        Self { room: watch::Sender::new(room), turn: watch::Sender::new(None), relay, journal }
    }

    pub fn room(&self) -> watch::Receiver<Room> {
        self.room.subscribe()
    }

    pub fn turns(&self) -> watch::Receiver<Option<u64>> {
        self.turn.subscribe()
    }

    pub fn check_agent_drives(&self) -> Result<(), Error> {
        self.turn.borrow().map_or(Ok(()), |_| Err(page::Error::HumanInControl.into()))
    }

    /// A browser that a person has, or is asked to take, must go on running.
    pub fn check_may_pause(&self) -> Result<(), Error> {
        self.check_agent_drives()?;
        self.unasked_since().map(drop).ok_or(Error::AlreadyRequested)
    }

    /// Why the agent wants a person, until one has handed back.
    pub fn reason<'a>(&self, room: &'a Room) -> Option<&'a str> {
        let request = room.request.as_ref().filter(|request| self.stands(request))?;
        (!request.answer.as_ref().is_some_and(is_final)).then_some(&request.reason)
    }

    fn stands(&self, request: &Request) -> bool {
        request.is_awaited || request.actions == self.journal.actions()
    }

    /// The session is ending, and its last event must be that.
    pub fn close(&self) {
        self.room.send_modify(|room| (room.is_closed, room.holder) = (true, None));
    }

    pub fn is_held_by(&self, person: &Person) -> bool {
        *self.turn.borrow() == Some(person.number)
    }

    /// Since when the agent has not been waiting for a person; `None` while it is.
    pub fn unasked_since(&self) -> Option<Instant> {
        let room = self.room.borrow();
        room.request.as_ref().is_none_or(|request| !request.is_awaited).then_some(room.unasked)
    }

    /// Whoever is admitted must [`leave`](Self::leave).
    pub fn admit(&self, link: &str, most: usize, request_id: RequestId) -> Result<Person, Error> {
        self.change(|room| {
            if room.viewers >= most {
                return Err(Error::TooManyViewers(most));
            }
            (room.viewers, room.admitted) = (room.viewers + 1, room.admitted + 1);
            Ok(Person { number: room.admitted, link: link.into(), request_id })
        })
    }

    pub fn leave(&self, person: &Person) {
        self.room.send_modify(|room| {
            room.viewers -= 1;
            if self.is_held_by(person) {
                self.vacate(room, person, HumanOutcome::Disconnected, None);
            }
        });
    }

    pub fn take(&self, person: &Person) -> Result<(), Error> {
        self.change(|room| match &room.holder {
            Some(holder) if holder.number == person.number => Ok(()),
            Some(_) => Err(Error::NoControl("someone else has control")),
            None if room.is_closed => Err(Error::NoControl("the session is ending")),
            None if self.relay.is_paused() => Err(Error::Paused("session")),
            None => {
                room.holder = Some(person.clone());
                room.request.iter_mut().for_each(|request| request.answer = None);
                self.relay.set_person_in_control(true);
                self.turn.send_replace(Some(person.number));
                let (link, request_id) = (person.link.clone(), person.request_id.to_string());
                self.journal.record(&Happening::ControlTaken { link, request_id });
                Ok(())
            }
        })
    }

    /// Hands control back. While nobody has it, this just answers the agent's request.
    pub fn release(&self, person: &Person, note: String) -> Result<(), Error> {
        within("the note's length", length(&note), 0..=MAX_NOTE)?;
        self.change(|room| {
            if room.holder.is_some() && !self.is_held_by(person) {
                return Err(Error::NoControl("someone else has control"));
            }
            let note = Some(note).filter(|note| !note.trim().is_empty());
            self.vacate(room, person, HumanOutcome::HandedBack, note);
            Ok(())
        })
    }

    /// Shows the agent's reason, and waits for a person to hand the browser back.
    pub async fn ask(
        &self,
        request: HumanRequest,
        request_id: RequestId,
    ) -> Result<HandBack, Error> {
        let (seconds, reason) = (request.wait_s()?, request.reason.trim().to_owned());
        let is_repeat = self.change(|room| {
            if room.request.as_ref().is_some_and(|earlier| earlier.is_awaited) {
                return Err(Error::AlreadyRequested);
            }
            let earlier = room.request.take().filter(|earlier| self.stands(earlier));
            let is_repeat = earlier.as_ref().is_some_and(|earlier| earlier.reason == reason);
            let (actions, answer) =
                (self.journal.actions(), earlier.and_then(|earlier| earlier.answer));
            room.request =
                Some(Request { reason: reason.clone(), is_awaited: true, actions, answer });
            Ok(is_repeat)
        })?;
        let mut asking = Asking { control: self, stays: false };
        if !is_repeat {
            self.journal
                .record(&Happening::HumanRequested { reason, request_id: request_id.to_string() });
        }

        let answer = timeout(Duration::from_secs(seconds.into()), self.answer()).await;
        asking.stays = answer.is_err();
        let link = self.room.borrow().holder.as_ref().map(|person| person.link.clone());
        let outcome = match link {
            Some(_) => HumanOutcome::InControl,
            None => HumanOutcome::Timeout,
        };
        Ok(answer.ok().flatten().unwrap_or(HandBack { outcome, note: None, link }))
    }

    async fn answer(&self) -> Option<HandBack> {
        let mut room = self.room();
        loop {
            let answer =
                room.wait_for(|room| room.answer().is_some()).await.ok()?.answer()?.clone();
            let has_left = |room: &Room| room.answer().is_some_and(|answer| !is_final(answer));
            if is_final(&answer)
                || timeout(RETURN, room.wait_for(|room| !has_left(room))).await.is_err()
            {
                return Some(answer);
            }
        }
    }

    /// Gives control back to the agent if `person` has it, and answers the agent's request.
    fn vacate(
        &self,
        room: &mut Room,
        person: &Person,
        outcome: HumanOutcome,
        note: Option<String>,
    ) {
        let had_control = room.holder.take().is_some();
        if had_control {
            self.relay.set_person_in_control(false);
            self.turn.send_replace(None);
        }
        if had_control || self.reason(room).is_some() {
            self.journal.record(&Happening::ControlReleased {
                link: person.link.clone(),
                handed_back: outcome == HumanOutcome::HandedBack,
                request_id: person.request_id.to_string(),
            });
        }
        if let Some(request) = &mut room.request {
            request.answer = Some(HandBack { outcome, note, link: Some(person.link.clone()) });
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Room) -> Result<T, Error>) -> Result<T, Error> {
        let mut outcome = None;
        self.room.send_if_modified(|room| outcome.insert(change(room)).is_ok());
        outcome.expect("the closure has run")
    }
}

impl Room {
    fn answer(&self) -> Option<&HandBack> {
        self.request.as_ref()?.answer.as_ref()
    }
}

fn is_final(answer: &HandBack) -> bool {
    answer.outcome == HumanOutcome::HandedBack
}

impl HumanRequest {
    /// Checks the request, and says for how many seconds it waits.
    pub fn wait_s(&self) -> Result<u32, Error> {
        within("the length of reason", length(self.reason.trim()), 1..=MAX_REASON)?;
        within("timeout_s", self.timeout_s.unwrap_or(DEFAULT_WAIT_S), 0..=MAX_WAIT_S)
    }
}

fn length(text: &str) -> u32 {
    text.chars().count().try_into().unwrap_or(u32::MAX)
}
