//! The use cases of checkpoints: taking one, and going back to it.

use std::sync::Arc;

use glovebox_browser::jar::{Reading, Storage, Tab};
use glovebox_policy::Isolation;
use glovebox_store::blobs::Kind;
use glovebox_store::saved::CheckpointRow;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;

use crate::ids::new_id;
use crate::model::saved::{Checkpoint, NewCheckpoint};
use crate::model::security::KeyScope;
use crate::model::{Browser, Facts, Happening};
use crate::service::Inner;
use crate::session::{Live, Successor};
use crate::{AuthorizedSession, Error, KeyHolder, RequestId, Service, records};

const PREFIX: &str = "chk_";
const MAX_NAME: usize = 200;

/// What a checkpoint holds, besides the folder of files that has its id.
#[derive(Serialize, Deserialize)]
pub struct Content {
    pub id: String,
    pub facts: Facts,
    pub storage: Storage,
    pub tabs: Vec<Tab>,
}

pub fn is_checkpoint(id: &str) -> bool {
    id.starts_with(PREFIX)
}

impl Service {
    /// Keeps a running session's storage, tabs and files.
    pub async fn create_checkpoint(
        &self,
        session: &AuthorizedSession,
        request: NewCheckpoint,
        request_id: RequestId,
    ) -> Result<Checkpoint, Error> {
        let name = request.name.unwrap_or_default();
        if name.chars().count() > MAX_NAME {
            return Err(Error::Invalid(format!("name must be at most {MAX_NAME} characters")));
        }
        let lasting = Arc::clone(&self.0.running(session).await?.lasting);
        let _alone = lasting.keeping.acquire().await;
        let (live, Inner { audit, keyring, records, checkpointing, .. }) =
            (self.0.running(session).await?, &*self.0);
        let Reading { storage, tabs, left_out } = live.explain_state(live.jar.read().await).await?;
        let id = new_id(PREFIX);
        let content = serde_json::to_vec(&Content {
            id: id.clone(),
            facts: live.facts.clone(),
            storage,
            tabs,
        })
        .map_err(Error::internal)?;
        let size = content.len() as u64
            + self.files(session).await?.iter().map(|file| file.size).sum::<u64>();
        self.0.check_has_room(session.tenant(), size, 3).await?;

        let scribe = session.key.scribe(audit, json!({"session_id": live.id, "checkpoint_id": id}));
        scribe.draft("checkpoint_created", &request_id, json!({"size": size})).require().await?;
        let (_unrecorded, created_at) =
            (checkpointing.read().await, Timestamp::now().as_millisecond());
        self.0.keep_files(&live.id, &id).await?;
        let row =
            CheckpointRow { id, name, session_id: live.id.clone(), created_at, size: size as i64 };
        records.store.add_checkpoint(keyring, session.tenant(), &row, &content).await?;
        live.journal.left_behind(left_out.clone());
        live.journal.record(&Happening::CheckpointCreated {
            checkpoint_id: row.id.clone(),
            request_id: request_id.to_string(),
        });
        Ok(Checkpoint { left_out, ..describe(row)? })
    }

    /// The tenant's checkpoints, newest first.
    pub async fn checkpoints(
        &self,
        who: &KeyHolder,
        session_id: Option<&str>,
    ) -> Result<Vec<Checkpoint>, Error> {
        let rows = self
            .0
            .records
            .store
            .checkpoints(who.tenant_for(KeyScope::Sessions)?, session_id)
            .await?;
        rows.into_iter().map(describe).collect()
    }

    /// Deletes a checkpoint, if there is one.
    pub async fn remove_checkpoint(
        &self,
        who: &KeyHolder,
        id: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        if self.0.records.store.remove_checkpoint(who.tenant_for(KeyScope::Sessions)?, id).await? {
            self.0.remove_if_unused(id).await?;
            if let Some(archive) = &self.0.archive {
                archive.blobs.remove(Kind::Checkpoint, id, None).await?;
            }
            let scribe = who.key.scribe(&self.0.audit, json!({"checkpoint_id": id}));
            scribe.draft("checkpoint_deleted", &request_id, json!({})).keep().await?;
        }
        Ok(())
    }

    /// Gives a session a new browser that is as a checkpoint was. It goes on if the caller leaves.
    pub async fn roll_back(
        &self,
        session: &AuthorizedSession,
        id: String,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let (inner, session) = (Arc::clone(&self.0), session.clone());
        let work = async move { Box::pin(inner.roll_back(&session, id, request_id)).await };
        self.0.sessions.spawn(work).await.map_err(Error::internal)?
    }
}

impl Inner {
    /// The session that a checkpoint was taken of, and its content.
    pub(super) async fn checkpoint(
        &self,
        tenant: &str,
        id: &str,
    ) -> Result<(String, Content), Error> {
        let found = self.records.store.checkpoint(&self.keyring, tenant, id).await?;
        let (session, content) = found.ok_or(Error::Unknown("checkpoint"))?;
        Ok((session, serde_json::from_slice(&content).map_err(Error::internal)?))
    }

    /// The old browser stays until the new one has everything, so a failure loses nothing.
    async fn roll_back(
        &self,
        session: &AuthorizedSession,
        id: String,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let lasting = Arc::clone(&self.running(session).await?.lasting);
        let (_alone, facts) = (lasting.keeping.acquire().await, &lasting.facts);
        let _in_use = self.checkpointing.read().await;
        let (taken_of, mut content) = self.checkpoint(session.tenant(), &id).await?;
        // A session's token must not reach another session's cookies.
        if taken_of != session.id && facts.from_checkpoint.as_ref() != Some(&id) {
            return Err(Error::Unknown("checkpoint of this session"));
        }
        let old = self.running(session).await?;
        old.control.check_agent_drives()?;
        let files = self.stage_files(&id).await?;
        let shared_by = (facts.isolation == Isolation::Shared).then_some(&*lasting.tenant);
        let (browser, _) = self
            .browser((facts.browser, lasting.shape), shared_by, facts.viewport, &facts.settings)
            .await?;
        let left_out =
            browser.jar.fill(std::mem::take(&mut content.storage), &content.tabs).await?;
        if facts.profile.is_some() && facts.browser == Browser::Full {
            browser.jar.keep_window_open().await?;
        }
        let scribe =
            session.key.scribe(&self.audit, json!({"session_id": session.id, "checkpoint_id": id}));
        scribe.draft("rolled_back", &request_id, json!({})).require().await?;

        let (installed, answer) = oneshot::channel();
        let _ = lasting.successors.send(Successor { browser, files, installed }).await;
        let Ok(live) = answer.await else {
            return Err(Error::Ended(old.ended.wait().await.reason));
        };
        lasting.journal.record(&Happening::RolledBack {
            checkpoint_id: id,
            request_id: request_id.to_string(),
        });
        lasting.journal.left_behind(left_out);
        live.reopen(&content).await
    }

    /// Deletes those that have expired, and the files that have no checkpoint.
    pub async fn prune_checkpoints(&self) -> Result<(), Error> {
        let (store, retention) = (&self.records.store, self.settings.saved.checkpoint_retention);
        store
            .prune_checkpoints(Timestamp::now().as_millisecond() - retention.as_millis() as i64)
            .await?;
        for id in self.files.sessions().into_iter().filter(|id| is_checkpoint(id)) {
            if !store.has_checkpoint(&id).await? {
                self.remove_if_unused(&id).await?;
            }
        }
        Ok(())
    }

    /// Deletes the files of a checkpoint that has no record. While any are in use, that is left to
    /// the next pruning.
    async fn remove_if_unused(&self, id: &str) -> Result<(), Error> {
        if let Ok(_alone) = self.checkpointing.try_write()
            && !self.records.store.has_checkpoint(id).await?
        {
            let _ = self.files.remove_all(id).await;
        }
        Ok(())
    }
}

impl Live {
    /// Loads a checkpoint's pages, which needs the network that only a running session has.
    pub async fn reopen(&self, content: &Content) -> Result<(), Error> {
        let (current, left_out) = self.explain_state(self.jar.reopen(&content.tabs).await).await?;
        self.journal.left_behind(left_out);
        if content.tabs.len() > 1 {
            self.explain(self.pages().await?.arrange(&self.jar.tab_ids(), current).await).await?;
        }
        Ok(())
    }
}

fn describe(
    CheckpointRow { id, name, session_id, created_at, size }: CheckpointRow,
) -> Result<Checkpoint, Error> {
    Ok(Checkpoint {
        id,
        name,
        session_id,
        created_at: records::time(created_at)?,
        size: size as u64,
        left_out: Vec::new(),
    })
}
