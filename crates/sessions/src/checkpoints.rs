//! Checkpoints: a session's storage, tabs and files, to roll back to or to start other sessions from.
//!
//! Taking one and rolling back are jobs of the session's task, so that neither overlaps a pause or the
//! other.

use glovebox_api::ids::{CHECKPOINT_PREFIX, new_id};
use glovebox_api::saved::{Checkpoint, NewCheckpoint};
use glovebox_api::security::KeyScope;
use glovebox_api::{Error, EventKind, RequestId, SessionSpec};
use glovebox_browser::storage_state::{BrowserState, SavedTab, Storage};
use glovebox_platform::access::{AuthorizedSession, KeyHolder};
use glovebox_platform::archive::Archive;
use glovebox_platform::audit::Record;
use glovebox_platform::clock;
use glovebox_platform::files::Folder;
use glovebox_platform::stored::{self, Format};
use glovebox_store::Keyring;
use glovebox_store::saved::CheckpointRow;
use serde::{Deserialize, Serialize};

use crate::browser::Browser;
use crate::handle::{Job, JobOrigin};
use crate::registry::Registry;
use crate::saved_quota::SavedQuota;
use crate::stored::StoredSpec;

const MAX_NAME_CHARS: usize = 200;

/// Every tenant's checkpoints.
#[derive(Clone)]
pub struct Checkpoints {
    /// Has the store, and limits what is put there.
    pub quota: SavedQuota,
    /// Encrypts checkpoints.
    pub keyring: Keyring,
    /// Keeps the checkpoints' files.
    pub archive: Archive,
    /// Finds the sessions that checkpoints are taken of.
    pub registry: Registry,
}

/// What is stored of a checkpoint, besides the folder of files that has its id.
#[derive(Serialize, Deserialize)]
struct StoredCheckpoint {
    #[serde(default)]
    format: Format,
    id: String,
    #[serde(rename = "facts")]
    spec: StoredSpec,
    storage: Storage,
    tabs: Vec<SavedTab>,
}

/// A checkpoint that is being loaded into a browser.
pub(crate) struct LoadedCheckpoint {
    pub id: String,
    /// The id of the session that the checkpoint was taken of.
    pub session_id: String,
    pub spec: SessionSpec,
    pub storage: Storage,
    pub tabs: Vec<SavedTab>,
    /// Keeps the checkpoint's files from being deleted before they are copied.
    _files: Folder,
}

impl Checkpoints {
    /// Takes a checkpoint of a running session.
    pub async fn create(
        &self,
        session: &AuthorizedSession,
        request: NewCheckpoint,
        request_id: RequestId,
    ) -> Result<Checkpoint, Error> {
        let name = request.name.unwrap_or_default();
        if name.chars().count() > MAX_NAME_CHARS {
            return Err(Error::Invalid(format!(
                "name must be at most {MAX_NAME_CHARS} characters"
            )));
        }
        let origin = job_origin(session, request_id);
        let job = |reply| Job::Checkpoint { name: name.clone(), origin: origin.clone(), reply };
        self.registry.run_job(session, job).await
    }

    /// Gives a session a new browser that is as a checkpoint was. It goes on if the caller leaves.
    pub async fn roll_back(
        &self,
        session: &AuthorizedSession,
        checkpoint_id: String,
        request_id: RequestId,
    ) -> Result<(), Error> {
        if self.registry.open(session).await?.context.spec.record {
            session
                .check_has_key("roll back a recorded session, because that ends the recording")?;
        }
        let origin = job_origin(session, request_id);
        let job = |reply| Job::RollBack {
            checkpoint_id: checkpoint_id.clone(),
            origin: origin.clone(),
            reply,
        };
        self.registry.run_job(session, job).await
    }

    /// Lists the caller's checkpoints, newest first.
    pub async fn list(
        &self,
        caller: &KeyHolder,
        session_id: Option<&str>,
    ) -> Result<Vec<Checkpoint>, Error> {
        let tenant = caller.tenant_for(KeyScope::Sessions)?;
        self.quota.store.checkpoints(tenant, session_id).await?.into_iter().map(describe).collect()
    }

    /// Deletes a checkpoint, if there is one.
    pub async fn remove(
        &self,
        caller: &KeyHolder,
        id: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        if self.quota.store.remove_checkpoint(caller.tenant_for(KeyScope::Sessions)?, id).await? {
            let record = Record::CheckpointDeleted { checkpoint_id: id };
            caller.audit().record(&request_id, record).write_or_enqueue().await;
            self.archive.remove_checkpoint(id).await?;
        }
        Ok(())
    }

    /// Deletes the checkpoints that have expired, and the files that have no checkpoint.
    pub async fn prune(&self) -> Result<(), Error> {
        let SavedQuota { store, files, settings, .. } = &self.quota;
        store.prune_checkpoints(clock::milliseconds_ago(settings.checkpoint_retention)).await?;
        for id in files.unused().into_iter().filter(|id| id.starts_with(CHECKPOINT_PREFIX)) {
            if !store.has_checkpoint(&id).await? {
                files.remove_if_unused(&id).await?;
            }
        }
        Ok(())
    }

    /// Reads a browser's storage, tabs and files into a new checkpoint. The session's task calls this.
    pub(crate) async fn take(
        &self,
        browser: &Browser,
        name: String,
        origin: &JobOrigin,
    ) -> Result<Checkpoint, Error> {
        let session = &browser.session;
        let tenant = &session.tenant.name;
        let BrowserState { storage, tabs, left_out } = browser.call(browser.storage.read()).await?;
        let id = new_id(CHECKPOINT_PREFIX);
        let spec = session.spec.clone().into();
        let format = Format::for_session(&session.spec.scopes, &session.spec.network);
        let mut stored = StoredCheckpoint { format, id: id.clone(), spec, storage, tabs };
        let mut content = serde_json::to_vec(&stored).map_err(Error::internal)?;
        browser.transfers.catch_up().await;
        let files = browser.transfers.folder.list().await?;
        let size = content.len() as u64 + files.iter().map(|file| file.size).sum::<u64>();
        self.quota.check_checkpoint(tenant, size).await?;

        let record = Record::CheckpointCreated { checkpoint_id: &id, size };
        origin.audit.record(&origin.request_id, record).write_or_refuse().await?;
        // The folder stays open until the checkpoint has its row, so that it is not pruned.
        let _files = self.quota.files.open(&id);
        let created_at = clock::now().as_millisecond();
        self.archive.save_checkpoint(&id, &browser.transfers.folder).await?;
        // The scopes are read last, so that they cover whatever has come into the files meanwhile.
        let spec = session.current_spec();
        if !spec.scopes.is_empty() {
            stored.format = Format::for_session(&spec.scopes, &spec.network);
            stored.spec = spec.into();
            content = serde_json::to_vec(&stored).map_err(Error::internal)?;
        }
        let row = CheckpointRow {
            id,
            name,
            session_id: session.id.clone(),
            created_at,
            size: size as i64,
        };
        self.quota.store.add_checkpoint(&self.keyring, tenant, &row, &content).await?;
        session.events.record_left_out(left_out.clone());
        session.events.record(&EventKind::CheckpointCreated {
            checkpoint_id: row.id.clone(),
            request_id: origin.request_id.to_string(),
        });
        Ok(Checkpoint { left_out, ..describe(row)? })
    }

    pub(crate) async fn load(&self, tenant: &str, id: &str) -> Result<LoadedCheckpoint, Error> {
        // Opening comes first, so that a delete cannot fall between the row and the files. It touches no
        // disk, so an id that a client has made up does no harm.
        let files = self.quota.files.open(id);
        let found = self.quota.store.checkpoint(&self.keyring, tenant, id).await?;
        let (session_id, content) = found.ok_or(Error::Unknown("checkpoint"))?;
        let StoredCheckpoint { id, spec, storage, tabs, .. } = stored::parse(content)?;
        Ok(LoadedCheckpoint { id, session_id, spec: spec.into(), storage, tabs, _files: files })
    }
}

/// Loads a checkpoint's tabs in the browser that has been given its storage.
pub async fn reopen_tabs(browser: &Browser, tabs: &[SavedTab]) -> Result<(), Error> {
    let (current, left_out) = browser.call(browser.storage.reopen_tabs(tabs)).await?;
    browser.session.events.record_left_out(left_out);
    if let Some(current) = current.filter(|_| tabs.len() > 1) {
        browser.call(browser.pages().await?.select_tab(&current)).await?;
    }
    Ok(())
}

fn job_origin(session: &AuthorizedSession, request_id: RequestId) -> JobOrigin {
    JobOrigin { audit: session.key().audit.about_session(session.id()), request_id }
}

fn describe(row: CheckpointRow) -> Result<Checkpoint, Error> {
    let CheckpointRow { id, name, session_id, created_at, size } = row;
    let created_at = clock::from_milliseconds(created_at)?;
    Ok(Checkpoint { id, name, session_id, created_at, size: size as u64, left_out: Vec::new() })
}
