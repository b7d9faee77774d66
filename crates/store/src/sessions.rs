//! Sessions and their events.

use sqlx::FromRow;

use crate::sql::sql;
use crate::{Error, Store};

/// A stored session.
#[derive(Debug, FromRow)]
pub struct SessionRow {
    /// Its place in the order of creation.
    pub seq: i64,
    /// Its id.
    pub id: String,
    /// When it was made.
    pub created_at: i64,
    /// What was fixed at its start, as JSON.
    pub facts: String,
    /// Whether it is paused, or was at its end.
    pub is_paused: bool,
    /// When it ended, if it has.
    pub ended_at: Option<i64>,
    /// Why, as a code.
    pub end_reason: Option<String>,
    /// Why, in words.
    pub end_detail: Option<String>,
    /// Whether blob storage has its recording.
    pub has_recording: bool,
}

/// An event to store.
#[derive(Debug)]
pub struct NewEvent {
    /// Its session.
    pub session_id: String,
    /// When it happened.
    pub happened_at: i64,
    /// Its type and fields, as JSON.
    pub body: String,
}

/// A stored event.
#[derive(Debug, FromRow)]
pub struct EventRow {
    /// Its place in the order of events.
    pub seq: i64,
    /// When it happened.
    pub happened_at: i64,
    /// Its type and fields, as JSON.
    pub body: String,
}

/// A session's end to store.
#[derive(Debug)]
pub struct NewEnd {
    /// Its session.
    pub session_id: String,
    /// When it ended.
    pub ended_at: i64,
    /// Why, as a code.
    pub reason: String,
    /// Why, in words.
    pub detail: String,
}

impl Store {
    /// Records a new session.
    pub async fn insert_session(
        &self,
        tenant: &str,
        id: &str,
        created_at: i64,
        facts: &str,
    ) -> Result<(), Error> {
        self.writer
            .run(sql!("insert_session", id, tenant, &self.node, created_at, facts))
            .await
            .map(drop)
    }

    /// Records that a session is paused, or runs again.
    pub async fn pause_session(&self, id: &str, is_paused: bool) -> Result<(), Error> {
        self.writer.commit(sql!("pause_session", id, is_paused)).await.map(drop)
    }

    /// The id and the tenant of each session of this node that has no end.
    pub async fn open_sessions(&self) -> Result<Vec<(String, String)>, Error> {
        self.readers.all(sql!("open_sessions", self.own_only())).await
    }

    /// Whether a session is running, or ended no earlier than `time`.
    pub async fn is_recent(&self, id: &str, time: i64) -> Result<bool, Error> {
        Ok(self.readers.first::<(String,)>(sql!("recent_session", id, time)).await?.is_some())
    }

    /// One of a tenant's sessions.
    pub async fn session(&self, tenant: &str, id: &str) -> Result<Option<SessionRow>, Error> {
        self.readers.first(sql!("session", tenant, id)).await
    }

    /// A tenant's sessions from before the place `before`, newest first.
    pub async fn sessions(
        &self,
        tenant: &str,
        (ended, paused): (Option<bool>, Option<bool>),
        before: i64,
        limit: u32,
    ) -> Result<Vec<SessionRow>, Error> {
        self.readers.all(sql!("sessions", tenant, before, ended, limit, paused)).await
    }

    /// Stores events and ends, all or none. A session's first end stands.
    pub async fn append_events(&self, events: &[NewEvent], ends: &[NewEnd]) -> Result<(), Error> {
        let mut transaction = self.writer.begin(None).await?;
        for NewEvent { session_id, happened_at, body } in events {
            transaction.run(sql!("insert_event", session_id, *happened_at, body)).await?;
        }
        for NewEnd { session_id, ended_at, reason, detail } in ends {
            transaction.run(sql!("end_session", session_id, *ended_at, reason, detail)).await?;
        }
        transaction.commit().await
    }

    /// A session's events from after the place `after`, oldest first.
    pub async fn events(&self, id: &str, after: i64, limit: u32) -> Result<Vec<EventRow>, Error> {
        self.readers.all(sql!("events", id, after, limit)).await
    }

    /// Deletes the sessions that ended before `time`, with their events.
    pub async fn prune(&self, time: i64) -> Result<(), Error> {
        // In small batches, so that new sessions are not kept waiting.
        while self.writer.run(sql!("prune", time)).await? > 0 {}
        Ok(())
    }
}
