//! The records of sessions and their events, which outlast the sessions.

mod writer;

use std::collections::HashMap;

use glovebox_api::security::KeyScope;
use glovebox_api::{
    Error, EventKind, EventQuery, Page, ReachedHost, RemoteSessionInfo, Session, SessionQuery,
    SessionSpec, StateName, UsageSamples, check_range,
};
use glovebox_platform::access::{AuthorizedSession, KeyHolder, SessionCaller};
use glovebox_platform::{clock, paging, stored};
use glovebox_policy::scope::UsedRoute;
use glovebox_store::audit::Search;
use glovebox_store::{
    EventRow, NewEnd, NewEvent, ReachedHostRow, SessionFilter, SessionRow, SessionUpdate, Store,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use self::writer::{Unstored, Writer};
use crate::end::End;
use crate::events::HostAndPort;
use crate::stored::StoredSpec;

const MAX_SEARCH_CHARS: usize = 200;
const MAX_SEARCH_WORDS: usize = 10;

/// Reads and writes the records. What it answers includes changes that are still waiting for the
/// database.
#[derive(Clone)]
pub struct SessionRecords {
    store: Store,
    writer: Writer,
}

impl SessionRecords {
    /// Starts the task that writes to `store`.
    pub fn start(store: Store) -> Self {
        Self { writer: Writer::start(store.clone()), store }
    }

    /// Waits until everything written so far is stored, or has to wait for the database.
    pub async fn flush(&self) {
        self.writer.flush().await;
    }

    /// Describes one session, whether or not it has ended.
    pub(crate) async fn get(&self, session: &SessionCaller) -> Result<Session, Error> {
        self.find(session.tenant(), session.id()).await?.ok_or(Error::NotFound)
    }

    pub(crate) async fn find(&self, tenant: &str, id: &str) -> Result<Option<Session>, Error> {
        // These are read first, so that a change which is stored meanwhile is in one or the other.
        let unstored = self.writer.unstored();
        self.store.session(tenant, id).await?.map(|row| describe(row, &unstored)).transpose()
    }

    /// Lists the caller's sessions, newest first.
    pub(crate) async fn list(
        &self,
        caller: &KeyHolder,
        query: SessionQuery,
    ) -> Result<Page<Session>, Error> {
        let tenant = caller.tenant_for(KeyScope::Sessions)?;
        let limit = paging::limit(query.limit)?;
        // A cursor is either the id of a session or a position.
        let after_session = match &query.cursor {
            Some(id) => self.store.session(tenant, id).await?,
            None => None,
        };
        let before = match after_session {
            Some(row) => row.seq,
            None => paging::cursor(query.cursor)?.unwrap_or(i64::MAX),
        };
        let open_state = query.state.filter(|&state| state != StateName::Ended);
        let filter = SessionFilter {
            has_ended: query.state.map(|state| state == StateName::Ended),
            is_paused: open_state
                .filter(|_| !query.includes_paused)
                .map(|state| state == StateName::Paused),
            end_reason: query.end_reason.map(|reason| reason.to_string()),
            since: query.since.map(|time| time.as_millisecond()),
            until: query.until.map(|time| time.as_millisecond()),
            words: search_words(&query.q.unwrap_or_default())?,
        };
        let unstored = self.writer.unstored();
        let rows = self.store.sessions(tenant, &filter, before, limit + 1).await?;
        let mut page = paging::page(rows, limit, |row| row.seq, |row| describe(row, &unstored))?;
        page.items.retain(|session| match open_state {
            Some(_) if query.includes_paused => session.state != StateName::Ended,
            Some(wanted) => session.state == wanted,
            None => true,
        });
        Ok(page)
    }

    /// Lists a session's events, oldest first. Each is passed on as it was stored, so one that a newer
    /// server has written is not lost.
    pub async fn events(
        &self,
        session: &AuthorizedSession,
        query: EventQuery,
    ) -> Result<Page<Value>, Error> {
        let limit = paging::limit(query.limit)?;
        let after = paging::cursor(query.cursor)?.unwrap_or(0);
        self.get(session).await?;
        self.flush().await;
        let to_event = |row: EventRow| {
            let mut event: Value = stored::parse(&row.body)?;
            event["time"] = json!(clock::from_milliseconds(row.happened_at)?);
            Ok(event)
        };
        paging::page(
            self.store.events(session.id(), after, limit + 1).await?,
            limit,
            |row| row.seq,
            to_event,
        )
    }

    /// Lists the destinations that a session has connected to, in the order that it first did.
    pub async fn reached_hosts(
        &self,
        session: &AuthorizedSession,
    ) -> Result<Vec<ReachedHost>, Error> {
        self.get(session).await?;
        self.flush().await;
        self.stored_hosts(session.id()).await
    }

    pub(crate) async fn stored_hosts(&self, id: &str) -> Result<Vec<ReachedHost>, Error> {
        let to_api = |ReachedHostRow { host, port, first_reached_at }| {
            Ok(ReachedHost {
                host,
                port,
                first_reached_at: clock::from_milliseconds(first_reached_at)?,
            })
        };
        self.store.reached_hosts(id).await?.into_iter().map(to_api).collect()
    }

    /// Lists the kinds of request that a session has sent.
    pub(crate) async fn used_routes(
        &self,
        session: &AuthorizedSession,
    ) -> Result<Vec<UsedRoute>, Error> {
        self.get(session).await?;
        self.flush().await;
        self.store.used_routes(session.id()).await?.into_iter().map(stored::parse).collect()
    }

    /// The usage in the audit record of a session's end, or else of its last pause on disk.
    pub(crate) async fn stored_usage(
        &self,
        session: &SessionCaller,
    ) -> Result<UsageSamples, Error> {
        #[derive(Deserialize)]
        struct WithUsage {
            usage: Option<UsageSamples>,
        }
        self.get(session).await?;
        let search = Search {
            tenant: Some(session.tenant().into()),
            session_id: Some(session.id().into()),
            kinds: vec!["session_ended".into(), "session_paused".into()],
            ..Search::default()
        };
        // A session that ends while it is on disk has its usage in the record before its last.
        for row in self.store.records(&search, None, 2).await? {
            if let Some(usage) = stored::parse::<WithUsage>(&row.record)?.usage {
                return Ok(usage);
            }
        }
        Ok(UsageSamples::default())
    }

    /// The id and the tenant of each of this node's sessions that has no end.
    pub(crate) async fn unended(&self) -> Result<Vec<(String, String)>, Error> {
        Ok(self.store.open_sessions().await?)
    }

    pub(crate) fn add_event(&self, id: &str, event: &EventKind) {
        self.writer.send(SessionUpdate::Event(NewEvent {
            session_id: id.into(),
            happened_at: Timestamp::now().as_millisecond(),
            body: json!(event).to_string(),
        }));
    }

    pub(crate) fn add_reached_host(&self, id: &str, HostAndPort { host, port }: &HostAndPort) {
        let first_reached_at = Timestamp::now().as_millisecond();
        let destination = ReachedHostRow { host: host.clone(), port: *port, first_reached_at };
        self.writer.send(SessionUpdate::Reached { session_id: id.into(), destination });
    }

    pub(crate) fn add_used_route(&self, id: &str, route: &UsedRoute) {
        let route = json!(route).to_string();
        self.writer.send(SessionUpdate::Route { session_id: id.into(), route });
    }

    pub(crate) fn replace_spec(&self, id: &str, spec: SessionSpec) {
        let spec = json!(StoredSpec::from(without_credentials(spec))).to_string();
        self.writer.send(SessionUpdate::Spec { session_id: id.into(), spec });
    }

    pub(crate) async fn set_paused(&self, id: &str, is_paused: bool) {
        self.writer.send(SessionUpdate::Paused { session_id: id.into(), is_paused });
        self.flush().await;
    }

    pub(crate) async fn end(&self, id: &str, end: &End, ended_at: Timestamp) {
        let event = EventKind::SessionEnded {
            end_reason: end.reason,
            detail: end.detail.clone(),
            request_id: end.request_id.to_string(),
        };
        self.add_event(id, &event);
        self.writer.send(SessionUpdate::End(NewEnd {
            session_id: id.into(),
            ended_at: ended_at.as_millisecond(),
            reason: end.reason.to_string(),
            detail: end.detail.clone(),
        }));
        self.flush().await;
    }
}

fn search_words(text: &str) -> Result<Vec<String>, Error> {
    check_range("the length of q", text.chars().count(), 0..=MAX_SEARCH_CHARS)?;
    let words: Vec<_> = text.split_whitespace().map(String::from).collect();
    check_range("the number of words in q", words.len(), 0..=MAX_SEARCH_WORDS)?;
    Ok(words)
}

/// Empties the values of headers, which may be credentials. A session's record is not encrypted.
pub fn without_credentials(mut spec: SessionSpec) -> SessionSpec {
    spec.settings.headers.values_mut().for_each(String::clear);
    spec.network.clear_credentials();
    spec
}

/// A running session as the API shows it, without the URLs that the gateway adds.
pub fn new_session(id: String, created_at: Timestamp, spec: SessionSpec) -> Session {
    Session {
        id,
        state: StateName::Running,
        cdp_url: None,
        viewer_url: None,
        recording_url: None,
        presence: None,
        created_at,
        spec,
        ended_at: None,
        end_reason: None,
        end_detail: None,
        remote: RemoteSessionInfo::default(),
    }
}

fn describe(mut row: SessionRow, unstored: &HashMap<String, Unstored>) -> Result<Session, Error> {
    if let Some(Unstored { is_paused, end, .. }) = unstored.get(&row.id) {
        row.is_paused = is_paused.unwrap_or(row.is_paused);
        if let Some(end) = end.as_ref().filter(|_| row.ended_at.is_none()) {
            row.ended_at = Some(end.ended_at);
            row.end_reason = Some(end.reason.clone());
            row.end_detail = Some(end.detail.clone());
        }
    }
    let state = match row.ended_at {
        Some(_) => StateName::Ended,
        None if row.is_paused => StateName::Paused,
        None => StateName::Running,
    };
    let end_reason = row.end_reason.map(|reason| serde_json::from_value(reason.into()));
    let spec = stored::parse::<StoredSpec>(&row.spec)?.into();
    Ok(Session {
        state,
        ended_at: row.ended_at.map(clock::from_milliseconds).transpose()?,
        end_reason: end_reason.transpose().map_err(Error::internal)?,
        end_detail: row.end_detail,
        remote: RemoteSessionInfo { viewer_token: None, has_recording: row.has_recording },
        ..new_session(row.id, clock::from_milliseconds(row.created_at)?, spec)
    })
}
