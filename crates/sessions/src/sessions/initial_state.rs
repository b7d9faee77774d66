//! What a new session starts with: nothing, a profile, a checkpoint, or storage that its request has brought.

use glovebox_api::scopes::invalid_scope;
use glovebox_api::{Error, NewSession, SessionSpec};
use glovebox_browser::storage_state::{DEFAULT_CONTEXT, SavedTab, Storage, StorageManager};
use tokio::task::spawn_blocking;

use crate::checkpoints::LoadedCheckpoint;
use crate::profiles::{LoadedProfile, ProfileProgress, SessionProfile, import};
use crate::task::TaskServices;

pub enum InitialState {
    Empty,
    /// `loaded` is `None` for a profile that is new.
    Profile {
        loaded: Option<LoadedProfile>,
        is_saved: bool,
    },
    Checkpoint(Box<LoadedCheckpoint>),
    Given(Storage),
}

/// What a replay needs to tell whether it starts from the same state.
#[derive(Clone, Copy)]
pub struct StateOrigin {
    /// When the profile's version was last written.
    pub profile_saved_at: Option<i64>,
    pub has_storage_state: bool,
}

/// What is left to do once a browser has its initial state.
#[derive(Default)]
pub struct Loaded {
    pub profile: Option<SessionProfile>,
    /// A checkpoint's tabs, which can be loaded only once the session has a network.
    pub tabs: Option<Vec<SavedTab>>,
    /// The parts that the browser did not take.
    pub left_out: Vec<String>,
}

impl InitialState {
    /// Reads what `request` names. A checkpoint also fills in the options that `request` leaves open.
    pub async fn read(
        services: &TaskServices,
        tenant: &str,
        request: &mut NewSession,
    ) -> Result<Self, Error> {
        match (&request.profile, &request.from_checkpoint) {
            (Some(name), None) => {
                services.profiles.wait_for_saves(tenant, name).await?;
                let loaded = services.profiles.load(tenant, name, request.profile_version).await?;
                let is_saved = request.save_profile != Some(false);
                if loaded.is_none() && (request.profile_version.is_some() || !is_saved) {
                    return Err(Error::Unknown("profile, or version of it"));
                }
                request.profile_version = loaded.as_ref().map(|loaded| loaded.version);
                Ok(Self::Profile { loaded, is_saved })
            }
            (None, Some(id)) => {
                let checkpoint = services.checkpoints.load(tenant, id).await?;
                let spec = &checkpoint.spec;
                request.viewport.get_or_insert(spec.viewport);
                request.browser.get_or_insert(spec.browser);
                request.settings.get_or_insert_with(|| spec.settings.clone());
                request.network.get_or_insert_with(|| spec.network.clone());
                request.secrets.get_or_insert_with(|| spec.secrets.clone());
                request.inherited_scopes.extend(&spec.scopes).map_err(invalid_scope)?;
                Ok(Self::Checkpoint(checkpoint.into()))
            }
            _ => {
                let Some(json) = request.storage_state.clone() else { return Ok(Self::Empty) };
                let read = spawn_blocking(move || import::read(json.get().as_bytes())).await;
                let invalid = |problem| Error::Invalid(format!("storage_state: {problem}"));
                read.map_err(Error::internal)?.map(Self::Given).map_err(invalid)
            }
        }
    }

    /// A checkpoint may have data from any host, which counts for the scopes that it did not have.
    pub fn note_private_data(&self, spec: &mut SessionSpec) {
        if let Self::Checkpoint(checkpoint) = self {
            spec.scopes.assume_private_data_unless_in(&checkpoint.spec.scopes);
        }
    }

    /// Fails if the profile is sealed for a host that the session does not seal.
    pub fn check_sealed(&self, spec: &SessionSpec) -> Result<(), Error> {
        let Self::Profile { loaded: Some(profile), .. } = self else { return Ok(()) };
        let sealed = spec.scopes.sealed();
        if profile.sealed.iter().all(|host| sealed.contains(host)) {
            return Ok(());
        }
        let scope = serde_json::json!({"sealed": profile.sealed});
        let detail = format!("the profile is sealed, and opens only under the scope {scope}");
        Err(Error::Refused { rule: "profile.sealed", detail })
    }

    pub fn origin(&self) -> StateOrigin {
        let profile_saved_at = match self {
            Self::Profile { loaded: Some(profile), .. } => profile.saved_at,
            _ => None,
        };
        StateOrigin { profile_saved_at, has_storage_state: matches!(self, Self::Given(_)) }
    }

    /// Puts the storage into a browser that nobody has used.
    pub async fn load_into(self, browser: &StorageManager) -> Result<Loaded, Error> {
        match self {
            Self::Empty => Ok(Loaded::default()),
            Self::Given(storage) => {
                Ok(Loaded { left_out: browser.load(storage, &[]).await?, ..Loaded::default() })
            }
            Self::Checkpoint(checkpoint) => {
                let left_out = browser.load(checkpoint.storage, &checkpoint.tabs).await?;
                Ok(Loaded { profile: None, tabs: Some(checkpoint.tabs), left_out })
            }
            Self::Profile { loaded, is_saved } => {
                let storage = loaded.map_or_else(Storage::default, |loaded| loaded.storage);
                let left_out = browser.load(storage, &[]).await?;
                // The browser tidies what it is given, which must not count as the session's doing.
                let storage = browser.storage(DEFAULT_CONTEXT).unwrap_or_default();
                let baseline = is_saved.then(|| storage.clone());
                let profile = SessionProfile::new(ProfileProgress::new(storage), baseline);
                profile.mark_reported(&left_out);
                Ok(Loaded { profile: Some(profile), tabs: None, left_out })
            }
        }
    }
}
