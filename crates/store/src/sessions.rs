//! Stores sessions and their events.

use crate::rows::from_row;
use crate::sql::sql;
use crate::{Error, SessionFilter, Store};

/// A stored session.
#[derive(Debug)]
pub struct SessionRow {
    /// The session's position in the order of creation.
    pub seq: i64,
    /// The session's id.
    pub id: String,
    /// When the session was created.
    pub created_at: i64,
    /// What was fixed at the session's start, as JSON.
    pub spec: String,
    /// Whether the session is paused, or was at its end.
    pub is_paused: bool,
    /// When the session ended, if it has.
    pub ended_at: Option<i64>,
    /// The code of the reason that the session ended.
    pub end_reason: Option<String>,
    /// A readable explanation of why the session ended.
    pub end_detail: Option<String>,
    /// Whether blob storage has the session's recording.
    pub has_recording: bool,
}

from_row!(SessionRow {
    seq,
    id,
    created_at,
    spec = "facts",
    is_paused,
    ended_at,
    end_reason,
    end_detail,
    has_recording,
});

/// An event to store.
#[derive(Debug)]
pub struct NewEvent {
    /// The event's session.
    pub session_id: String,
    /// When the event happened.
    pub happened_at: i64,
    /// The event's type and fields, as JSON.
    pub body: String,
}

/// A stored event.
#[derive(Debug)]
pub struct EventRow {
    /// The event's position in the order of events.
    pub seq: i64,
    /// When the event happened.
    pub happened_at: i64,
    /// The event's type and fields, as JSON.
    pub body: String,
}

from_row!(EventRow { seq, happened_at, body });

/// A destination that a session has connected to.
#[derive(Debug)]
pub struct ReachedHostRow {
    /// The destination's name or address.
    pub host: String,
    /// The destination's port.
    pub port: u16,
    /// When the session first connected to it.
    pub first_reached_at: i64,
}

from_row!(ReachedHostRow { host, port as i64, first_reached_at });

/// A session's end to store.
#[derive(Clone, Debug)]
pub struct NewEnd {
    /// The session's id.
    pub session_id: String,
    /// When the session ended.
    pub ended_at: i64,
    /// The code of the reason that the session ended.
    pub reason: String,
    /// A readable explanation of why the session ended.
    pub detail: String,
}

/// One write about a session that exists.
#[derive(Debug)]
pub enum SessionUpdate {
    /// Adds an event.
    Event(NewEvent),
    /// Adds a destination, unless the session has reached it before.
    Reached {
        /// The session's id.
        session_id: String,
        /// The destination.
        destination: ReachedHostRow,
    },
    /// Adds a kind of request, unless the session has sent it before.
    Route {
        /// The session's id.
        session_id: String,
        /// The route, as JSON.
        route: String,
    },
    /// Replaces the session's options, because its scopes have narrowed.
    Spec {
        /// The session's id.
        session_id: String,
        /// The options, as JSON.
        spec: String,
    },
    /// Records that the session is paused, or runs again.
    Paused {
        /// The session's id.
        session_id: String,
        /// Whether the session is now paused.
        is_paused: bool,
    },
    /// Records the session's end. Only the first end of a session is kept.
    End(NewEnd),
}

/// A session to store.
pub struct NewSessionRow {
    /// The session's id.
    pub id: String,
    /// When the session was created, in milliseconds since 1970.
    pub created_at: i64,
    /// The session's options, as JSON.
    pub spec: String,
}

impl Store {
    /// Stores a session without an audit record, which is how tests make one. The server uses
    /// [`NewRecord::new_session`](crate::audit::NewRecord::new_session).
    pub async fn insert_session(
        &self,
        tenant: &str,
        id: &str,
        created_at: i64,
        spec: &str,
    ) -> Result<(), Error> {
        self.writer
            .run(sql!("insert_session", id, tenant, &self.node, created_at, spec))
            .await
            .map(drop)
    }

    /// Returns the id and the tenant of each session of this node that has no end.
    pub async fn open_sessions(&self) -> Result<Vec<(String, String)>, Error> {
        self.readers.all(sql!("open_sessions", self.own_only())).await
    }

    /// Returns whether a session is running, or ended no earlier than `time`.
    pub async fn is_recent(&self, id: &str, time: i64) -> Result<bool, Error> {
        Ok(self.readers.first::<(String,)>(sql!("recent_session", id, time)).await?.is_some())
    }

    /// Returns one of a tenant's sessions.
    pub async fn session(&self, tenant: &str, id: &str) -> Result<Option<SessionRow>, Error> {
        self.readers.first(sql!("session", tenant, id)).await
    }

    /// Returns a tenant's sessions whose `seq` is below `before`, newest first.
    pub async fn sessions(
        &self,
        tenant: &str,
        filter: &SessionFilter,
        before: i64,
        limit: u32,
    ) -> Result<Vec<SessionRow>, Error> {
        let patterns = filter.patterns(self.dialect());
        let mut select = filter.select(tenant, &patterns);
        select.push_value(" AND seq < ", before);
        select.push_value(" ORDER BY seq DESC LIMIT ", limit);
        let pool = if filter.is_search() { &self.searchers } else { &self.readers };
        pool.all(select).await
    }

    /// Stores updates in order, all or none.
    pub async fn update_sessions(&self, updates: &[SessionUpdate]) -> Result<(), Error> {
        let mut transaction = self.writer.begin(None).await?;
        for update in updates {
            let statement = match update {
                SessionUpdate::Event(NewEvent { session_id, happened_at, body }) => {
                    sql!("insert_event", session_id, *happened_at, body)
                }
                SessionUpdate::Reached { session_id, destination } => {
                    let ReachedHostRow { host, port, first_reached_at } = destination;
                    sql!(
                        "insert_reached_host",
                        session_id,
                        host,
                        u32::from(*port),
                        *first_reached_at
                    )
                }
                SessionUpdate::Route { session_id, route } => {
                    sql!("insert_used_route", session_id, route)
                }
                SessionUpdate::Spec { session_id, spec } => sql!("replace_spec", session_id, spec),
                SessionUpdate::Paused { session_id, is_paused } => {
                    sql!("pause_session", session_id, *is_paused)
                }
                SessionUpdate::End(NewEnd { session_id, ended_at, reason, detail }) => {
                    sql!("end_session", session_id, *ended_at, reason, detail)
                }
            };
            transaction.run(statement).await?;
        }
        transaction.commit().await
    }

    /// Returns a session's events whose `seq` is above `after`, oldest first.
    pub async fn events(&self, id: &str, after: i64, limit: u32) -> Result<Vec<EventRow>, Error> {
        self.readers.all(sql!("events", id, after, limit)).await
    }

    /// Returns the destinations that a session has connected to, in the order that it first did.
    pub async fn reached_hosts(&self, id: &str) -> Result<Vec<ReachedHostRow>, Error> {
        self.readers.all(sql!("reached_hosts", id)).await
    }

    /// Returns the kinds of request that a session has sent, each as JSON.
    pub async fn used_routes(&self, id: &str) -> Result<Vec<String>, Error> {
        let rows = self.readers.all::<(String,)>(sql!("used_routes", id)).await?;
        Ok(rows.into_iter().map(|(route,)| route).collect())
    }

    /// Deletes the sessions that ended before `time`, with their events, hosts and routes.
    pub async fn prune(&self, time: i64) -> Result<(), Error> {
        // Sessions are deleted in small batches, so that new sessions are not kept waiting.
        while self.writer.run(sql!("prune", time)).await? > 0 {}
        Ok(())
    }
}
