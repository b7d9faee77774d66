//! Gets a rollback ready. The old browser stays until the new one has everything, so a failure loses
//! nothing.

use std::sync::Arc;

use glovebox_api::{Error, RequestId};
use glovebox_browser::storage_state::SavedTab;
use glovebox_platform::audit::Record;
use glovebox_platform::files::Folder;

use super::services::TaskServices;
use crate::browser::Browser;
use crate::handle::JobOrigin;
use crate::pool::Launched;
use crate::sealing;

/// A rollback that can no longer fail, which the task now finishes.
pub struct Replacement {
    pub old: Arc<Browser>,
    /// The new browser, which has the checkpoint's storage.
    pub launched: Launched,
    /// The new generation of the session's folder, which has the checkpoint's files.
    pub folder: Folder,
    pub checkpoint_id: String,
    pub tabs: Vec<SavedTab>,
    /// The parts of the checkpoint that the new browser did not take.
    pub left_out: Vec<String>,
    pub request_id: RequestId,
}

/// Starts a browser that is as a checkpoint was, and gives the session the checkpoint's files.
pub async fn prepare_rollback(
    services: &TaskServices,
    old: &Arc<Browser>,
    checkpoint_id: &str,
    origin: JobOrigin,
) -> Result<Replacement, Error> {
    let session = &old.session;
    let checkpoint = services.checkpoints.load(&session.tenant.name, checkpoint_id).await?;
    // A session's token must not reach another session's cookies.
    if checkpoint.session_id != session.id
        && session.spec.from_checkpoint.as_deref() != Some(checkpoint_id)
    {
        return Err(Error::Unknown("checkpoint of this session"));
    }
    old.control.check_agent_drives()?;
    let files = services.archive.stage_checkpoint(checkpoint_id).await?;
    let (launched, _) =
        services.take_browser(&session.spec, session.resources, &session.tenant).await?;
    sealing::apply(session.sealed.as_ref(), &launched.storage);
    let left_out = launched.storage.load(checkpoint.storage, &checkpoint.tabs).await?;
    launched.keep_session_cookies(session.spec.browser).await?;

    // A person may have taken control while the browser started. From here on nobody can.
    let _blocked = old.control.block_takeover()?;
    origin
        .audit
        .record(&origin.request_id, Record::RolledBack { checkpoint_id })
        .write_or_refuse()
        .await?;
    let folder = services.files.replace(&session.id, files)?;
    old.control.close();
    Ok(Replacement {
        old: Arc::clone(old),
        launched,
        folder,
        checkpoint_id: checkpoint.id,
        tabs: checkpoint.tabs,
        left_out,
        request_id: origin.request_id,
    })
}
