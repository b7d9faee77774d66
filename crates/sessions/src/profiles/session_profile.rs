//! One session's copy of its profile, and which sites of it the session has changed.
//!
//! Each context has a *baseline*: its storage when it was filled or last collected. Collecting a
//! context copies what differs from its baseline into the session's copy. New contexts start
//! from that copy, and saves merge its changed sites into the stored profile. There is no I/O here.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use glovebox_browser::storage_state::{self, DEFAULT_CONTEXT, Storage, StorageManager};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, RwLock};

use super::merge::{apply_changes, changed_sites, replace_sites};

/// The most sites that one session can change.
const MAX_SITES: usize = 100_000;

/// How many reported problems are remembered. Further ones are reported each time that they occur.
const MAX_REPORTED: usize = 2000;

/// The state of a session that has a profile. It lasts through rollbacks and pauses.
pub struct SessionProfile {
    state: Mutex<State>,
    /// Held during a save, so that saves reach the database in order. It holds the time before which
    /// a periodic save that has failed is not tried again.
    pub(super) saving: tokio::sync::Mutex<Option<tokio::time::Instant>>,
    /// Held for reading while the browser's storage is in use, and for writing while it pauses.
    pub(super) browser_use: Arc<RwLock<()>>,
    /// Interrupts periodic readings, so that a pause need not wait for them.
    pub(super) pause_wanted: Notify,
}

/// The part of the state that is stored while a session is paused on disk.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProfileProgress {
    /// The version that the session has loaded, with every change that has been collected.
    current: Storage,
    changed_sites: BTreeSet<String>,
    unsaved_sites: BTreeSet<String>,
    /// The version that the session has written last.
    saved_version: Option<u32>,
    /// Whether it has written since its last `profile_saved` event.
    has_unannounced_save: bool,
}

struct State {
    progress: ProfileProgress,
    /// The baselines of the contexts that are saved: the default one, and then others as they were created.
    baselines: Vec<Baseline>,
    /// Counts the collections that have found a change.
    collections: u64,
    reported: HashSet<String>,
}

struct Baseline {
    context: String,
    storage: Storage,
    /// The storage manager's revision of the context when it was last collected.
    revision: Option<u64>,
}

/// What one save is to write.
pub struct Changes {
    pub storage: Storage,
    /// The sites that are taken from `storage`.
    pub sites: BTreeSet<String>,
    /// The subset of `sites` that has changed since the session last saved.
    pub unsaved_sites: BTreeSet<String>,
    pub has_saved_before: bool,
    /// Whether the session is ending.
    pub is_last: bool,
    collections: u64,
}

impl ProfileProgress {
    pub fn new(current: Storage) -> Self {
        Self {
            current,
            changed_sites: BTreeSet::new(),
            unsaved_sites: BTreeSet::new(),
            saved_version: None,
            has_unannounced_save: false,
        }
    }
}

impl SessionProfile {
    /// `baseline` is that of the default context, or `None` if the profile is only read.
    pub fn new(progress: ProfileProgress, baseline: Option<Storage>) -> Self {
        let state =
            State { progress, baselines: Vec::new(), collections: 0, reported: HashSet::new() };
        let profile = Self {
            state: Mutex::new(state),
            saving: tokio::sync::Mutex::default(),
            browser_use: Arc::default(),
            pause_wanted: Notify::new(),
        };
        baseline.into_iter().for_each(|storage| profile.add_context(DEFAULT_CONTEXT, storage));
        profile
    }

    pub fn progress(&self) -> ProfileProgress {
        self.state.lock().progress.clone()
    }

    pub fn default_baseline(&self) -> Option<Storage> {
        self.state.lock().baselines.first().map(|baseline| baseline.storage.clone())
    }

    /// The storage that a new context starts from.
    pub(super) fn current(&self) -> Storage {
        self.state.lock().progress.current.clone()
    }

    /// The ids of the contexts that are saved.
    pub(super) fn contexts(&self) -> Vec<String> {
        self.state.lock().baselines.iter().map(|baseline| baseline.context.clone()).collect()
    }

    pub(super) fn add_context(&self, context: &str, storage: Storage) {
        let baseline = Baseline { context: context.into(), storage, revision: None };
        self.state.lock().baselines.push(baseline);
    }

    pub(super) fn remove_context(&self, context: &str) {
        self.state.lock().baselines.retain(|baseline| baseline.context != context);
    }

    /// Forgets all contexts but the default one, because the session goes on in a new browser.
    pub(super) fn change_browser(&self) {
        let mut state = self.state.lock();
        state.baselines.truncate(1);
        state.baselines.iter_mut().for_each(|baseline| baseline.revision = None);
    }

    /// Takes in what a context has changed. The storage manager must have read the context's cookies.
    pub(super) fn collect(
        &self,
        manager: &StorageManager,
        context: &str,
    ) -> Result<(), storage_state::Error> {
        let State { progress, baselines, collections, .. } = &mut *self.state.lock();
        let Some(baseline) = baselines.iter_mut().find(|one| one.context == context) else {
            return Ok(());
        };
        let revision = manager.revision(context);
        if revision == baseline.revision {
            return Ok(());
        }
        let Some(storage) = manager.storage(context) else { return Ok(()) };
        let sites = changed_sites(&baseline.storage, &storage, Timestamp::now().as_second() as f64);
        if !sites.is_empty() {
            let merged = apply_changes(&progress.current, &baseline.storage, &storage);
            let current = replace_sites(&progress.current, &merged, &sites);
            let has_grown = current.size() > progress.current.size();
            if (has_grown && current.size() > storage_state::MAX_BYTES)
                || progress.changed_sites.union(&sites).count() > MAX_SITES
            {
                return Err(storage_state::Error::TooLarge);
            }
            progress.current = current;
            progress.changed_sites.extend(sites.iter().cloned());
            progress.unsaved_sites.extend(sites);
            *collections += 1;
        }
        baseline.storage = storage;
        baseline.revision = revision;
        Ok(())
    }

    /// The changes that have not been saved, if there are any.
    pub(super) fn unsaved_changes(&self) -> Option<Changes> {
        let state = self.state.lock();
        let sites = &state.progress.unsaved_sites;
        (!sites.is_empty()).then(|| state.changes(sites, false))
    }

    /// Every site that the session has changed, for its last save. Writing them all again gives a
    /// site that two sessions have changed to the one that ends later.
    pub(super) fn all_changes(&self) -> Changes {
        let state = self.state.lock();
        state.changes(&state.progress.changed_sites, true)
    }

    /// Notes that `changes` are in the profile, and which version was `written` for that, if any.
    pub(super) fn mark_saved(&self, changes: &Changes, written: Option<u32>) {
        let State { progress, collections, .. } = &mut *self.state.lock();
        // After a later collection the same sites may have newer changes.
        if *collections == changes.collections {
            progress.unsaved_sites.clear();
        }
        progress.saved_version = written.or(progress.saved_version);
        progress.has_unannounced_save |= written.is_some();
    }

    /// The session's version, if it has been written since this was last called.
    pub(super) fn take_unannounced_version(&self) -> Option<u32> {
        let progress = &mut self.state.lock().progress;
        let is_unannounced = std::mem::take(&mut progress.has_unannounced_save);
        progress.saved_version.filter(|_| is_unannounced)
    }

    /// Notes that problems are being reported, and returns those that have not been before.
    pub fn mark_reported(&self, details: &[String]) -> Vec<String> {
        let reported = &mut self.state.lock().reported;
        let is_new = |detail: &&String| match reported.len() < MAX_REPORTED {
            true => reported.insert((*detail).clone()),
            false => !reported.contains(*detail),
        };
        details.iter().filter(is_new).cloned().collect()
    }
}

impl State {
    fn changes(&self, sites: &BTreeSet<String>, is_last: bool) -> Changes {
        Changes {
            storage: self.progress.current.clone(),
            sites: sites.clone(),
            unsaved_sites: self.progress.unsaved_sites.clone(),
            has_saved_before: self.progress.saved_version.is_some(),
            is_last,
            collections: self.collections,
        }
    }
}
