//! Reads and writes the stored form of sessions and events.

use glovebox_store::{EventRow, NewEnd, SessionRow, Store};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::events::EventWriter;
use crate::model::security::KeyScope;
use crate::model::{Afar, Event, EventQuery, Happening, Page, Session, SessionQuery, State};
use crate::session::End;
use crate::{AuthorizedSession, Error, KeyHolder, plan};

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;

/// The store, in the API's terms.
#[derive(Clone)]
pub struct Records {
    pub store: Store,
    pub events: EventWriter,
}

impl Records {
    pub fn new(store: Store) -> Self {
        Self { events: EventWriter::start(store.clone()), store }
    }

    pub async fn insert(&self, tenant: &str, session: &Session) -> Result<(), Error> {
        let facts = serde_json::to_string(&session.facts).map_err(Error::internal)?;
        let created_at = session.created_at.as_millisecond();
        Ok(self.store.insert_session(tenant, &session.id, created_at, &facts).await?)
    }

    /// While the database is out of reach, this returns and the end is stored later.
    pub async fn end(&self, id: &str, end: &End) {
        let (detail, request_id) = (end.detail.clone(), end.request_id.to_string());
        self.events
            .write(id, &Happening::SessionEnded { end_reason: end.reason, detail, request_id });
        self.events.end(NewEnd {
            session_id: id.into(),
            ended_at: Timestamp::now().as_millisecond(),
            reason: end.reason.to_string(),
            detail: end.detail.clone(),
        });
        self.events.flush().await;
    }

    pub async fn session(&self, session: &AuthorizedSession) -> Result<Session, Error> {
        to_session(self.store.session(session.tenant(), &session.id).await?.ok_or(Error::NotFound)?)
    }

    pub async fn sessions(
        &self,
        who: &KeyHolder,
        query: SessionQuery,
    ) -> Result<Page<Session>, Error> {
        let (tenant, limit) = (who.tenant_for(KeyScope::Sessions)?, limit(query.limit)?);
        let last = match &query.cursor {
            Some(id) => self.store.session(tenant, id).await?.map(|row| row.seq),
            None => Some(i64::MAX),
        };
        let before = last.map_or_else(|| cursor(query.cursor), |seq| Ok(Some(seq)))?;
        let ended = query.state.map(|state| state == State::Ended);
        let paused = query.state.filter(|&state| state != State::Ended && !query.or_paused);
        let states = (ended, paused.map(|state| state == State::Paused));
        let rows =
            self.store.sessions(tenant, states, before.unwrap_or(i64::MAX), limit + 1).await?;
        page(rows, limit, |row| row.seq, to_session)
    }

    pub async fn events(
        &self,
        session: &AuthorizedSession,
        query: EventQuery,
    ) -> Result<Page<Event>, Error> {
        let (limit, after) = (limit(query.limit)?, cursor(query.cursor)?.unwrap_or(0));
        self.session(session).await?;
        self.events.flush().await;
        page(
            self.store.events(&session.id, after, limit + 1).await?,
            limit,
            |row| row.seq,
            to_event,
        )
    }
}

pub fn limit(asked: Option<u32>) -> Result<u32, Error> {
    plan::within("limit", asked.unwrap_or(DEFAULT_PAGE), 1..=MAX_PAGE)
}

pub fn cursor(text: Option<String>) -> Result<Option<i64>, Error> {
    let invalid = |_| Error::Invalid("cursor must be the next_cursor of an earlier answer".into());
    text.map(|text| text.parse().map_err(invalid)).transpose()
}

/// `rows` has one more than `limit` if there is a next page.
pub fn page<R, T>(
    mut rows: Vec<R>,
    limit: u32,
    place: impl Fn(&R) -> i64,
    convert: impl Fn(R) -> Result<T, Error>,
) -> Result<Page<T>, Error> {
    let has_more = rows.len() > limit as usize;
    rows.truncate(limit as usize);
    let next_cursor = rows.last().filter(|_| has_more).map(|row| place(row).to_string());
    Ok(Page { items: rows.into_iter().map(convert).collect::<Result<_, _>>()?, next_cursor })
}

fn to_session(row: SessionRow) -> Result<Session, Error> {
    let reason = row.end_reason.map(|reason| serde_json::from_value(reason.into()));
    let open = if row.is_paused { State::Paused } else { State::Running };
    Ok(Session {
        id: row.id,
        state: if row.ended_at.is_some() { State::Ended } else { open },
        cdp_url: None,
        viewer_url: None,
        recording_url: None,
        presence: None,
        created_at: time(row.created_at)?,
        facts: json(&row.facts)?,
        ended_at: row.ended_at.map(time).transpose()?,
        end_reason: reason.transpose().map_err(Error::internal)?,
        end_detail: row.end_detail,
        afar: Afar { viewer_token: None, has_recording: row.has_recording },
    })
}

fn to_event(row: EventRow) -> Result<Event, Error> {
    Ok(Event { time: time(row.happened_at)?, happening: json(&row.body)? })
}

pub fn json<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(Error::internal)
}

pub fn time(milliseconds: i64) -> Result<Timestamp, Error> {
    Timestamp::from_millisecond(milliseconds).map_err(Error::internal)
}
