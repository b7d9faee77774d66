//! Pausing: what sessions and kernels have in common of it.
//!
//! The task that owns a sandbox is the only one that pauses or resumes it. It has the [`Bed`], and
//! everyone else asks through the [`Switch`].

mod recall;
mod sessions;

use std::sync::Arc;

use glovebox_sandbox::Keepsake;
use glovebox_sandbox::Sandbox;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

pub use self::sessions::left_on_disk;
use crate::access::Share;
use crate::admission::Place;
use crate::audit::Scribe;
use crate::service::Inner;
use crate::{Error, RequestId};

/// What is stored of a session or a kernel while its machine is on disk.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub keepsake: Keepsake,
    /// What its audit records have in common.
    pub subject: serde_json::Value,
    pub note: Note,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Session(Box<sessions::Note>),
    Kernel(Box<crate::code::KernelNote>),
}

/// What others hold.
pub struct Switch {
    is_paused: watch::Receiver<bool>,
    wishes: mpsc::Sender<Wish>,
    /// Whether using it resumes it.
    pub wakes: bool,
}

/// A request to pause, or to resume.
pub struct Wish {
    pub to_pause: bool,
    /// `None` where nobody has asked in so many words.
    pub by: Option<Scribe>,
    pub request_id: RequestId,
    pub granted: oneshot::Sender<Result<(), Error>>,
}

/// What the owner holds.
pub struct Bed {
    id: String,
    pub wishes: mpsc::Receiver<Wish>,
    is_paused: watch::Sender<bool>,
    share: Share,
    /// One that is on disk takes none of the server's places.
    place: Option<Place>,
    /// Whether the next server will find it.
    pub is_stored: bool,
}

impl Wish {
    /// The owner's own.
    pub fn unasked(to_pause: bool) -> Self {
        Self { to_pause, by: None, request_id: RequestId::random(), granted: oneshot::channel().0 }
    }
}

impl Switch {
    pub fn is_paused(&self) -> bool {
        *self.is_paused.borrow()
    }

    /// Waits until it is not paused, or its owner has gone.
    pub async fn wait_until_running(&self) {
        let _ = self.is_paused.clone().wait_for(|is_paused| !is_paused).await;
    }

    /// If its owner has gone, this succeeds, and the caller finds out why when it looks.
    pub async fn set(
        &self,
        to_pause: bool,
        by: Option<Scribe>,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let (granted, answer) = oneshot::channel();
        let _ = self.wishes.send(Wish { to_pause, by, request_id, granted }).await;
        answer.await.unwrap_or(Ok(()))
    }

    /// Resumes it if it is one that wakes. False if it stays paused.
    pub async fn rouse(&self) -> Result<bool, Error> {
        match self.is_paused() {
            true if self.wakes => self.set(false, None, RequestId::random()).await.map(|()| true),
            is_paused => Ok(!is_paused),
        }
    }
}

impl Bed {
    /// Without a place, it is one that an earlier server has stored.
    pub fn new(id: &str, (share, place): (Share, Option<Place>), wakes: bool) -> (Self, Switch) {
        let ((wishes, heard), (told, is_paused)) =
            (mpsc::channel(1), watch::channel(place.is_none()));
        let is_stored = place.is_none();
        let bed = Self { id: id.into(), wishes: heard, is_paused: told, share, place, is_stored };
        (bed, Switch { is_paused, wishes, wakes })
    }

    pub fn is_paused(&self) -> bool {
        *self.is_paused.borrow()
    }

    /// Its sandbox is being paused, or that has failed.
    pub fn mark(&self, is_paused: bool) {
        self.is_paused.send_replace(is_paused);
    }

    /// Its sandbox has gone to disk. If that cannot be noted, this server can still resume it.
    pub async fn store(&mut self, service: &Inner, kept: &Kept) {
        let store = async {
            let content =
                zeroize::Zeroizing::new(serde_json::to_vec(kept).map_err(Error::internal)?);
            let (store, tenant) = (&service.records.store, self.share.tenant());
            Ok::<_, Error>(store.put_sleeper(&service.keyring, tenant, &self.id, &content).await?)
        };
        let stored = store.await.inspect_err(|error| {
            tracing::error!(?error, id = self.id, "a paused machine will not outlast this server")
        });
        (self.is_stored, self.place) = (stored.is_ok(), None);
    }

    /// Resumes its sandbox for someone's use. The owner marks it once all else is ready.
    pub async fn get_up(&mut self, service: &Inner, sandbox: &dyn Sandbox) -> Result<(), Error> {
        service.audit.check()?;
        let place = match self.place {
            Some(_) => None,
            None => Some(service.admission.admit().await?),
        };
        self.resume(service, sandbox).await?;
        self.place = self.place.take().or(place);
        Ok(())
    }

    /// The same for a last look, which needs no place.
    pub async fn resume(&mut self, service: &Inner, sandbox: &dyn Sandbox) -> Result<(), Error> {
        sandbox.resume().await.map_err(|error| Error::NotResumed(error.to_string()))?;
        self.clear(service).await;
        Ok(())
    }

    /// Forgets the key of its file.
    pub async fn clear(&mut self, service: &Inner) {
        if std::mem::take(&mut self.is_stored)
            && let Err(error) = service.records.store.remove_sleeper(&self.id).await
        {
            tracing::error!(%error, id = self.id, "the record of a paused machine could not be deleted");
        }
    }
}

/// Why a sandbox was not paused, in words for the client.
pub fn not_paused(error: glovebox_sandbox::Error) -> Error {
    match error {
        glovebox_sandbox::Error::NoRoom(megabytes) => Error::OverPaused(megabytes),
        glovebox_sandbox::Error::Io(error) if error.kind() == std::io::ErrorKind::StorageFull => {
            Error::DiskFull
        }
        error => Error::NotPaused(error.to_string()),
    }
}

/// The sandbox of one that an earlier server has paused, and who writes its audit records.
pub type Recalled = (Arc<dyn Sandbox>, Scribe);
