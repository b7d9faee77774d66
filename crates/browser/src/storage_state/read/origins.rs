//! Reads the localStorage and IndexedDB of one context's origins.
//!
//! An origin that a frame shows is read in that frame, which the page cannot notice. Any other is
//! read in a helper tab. An origin that is too slow or too large stays as it was last read.

use std::collections::HashSet;
use std::time::Duration;

use glovebox_api::page::CallError;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::{FrameReader, ReadAnswer, ReadScope};
use crate::bounded::text;
use crate::storage_state::context::Visited;
use crate::storage_state::model::origin_of;
use crate::storage_state::tracker::{Target, Tracker};
use crate::storage_state::{
    Error, MAX_ORIGINS, ORIGIN_TIMEOUT, StorageManager, TRANSFER_TIMEOUT, record_failure,
};

/// A page that takes longer to answer at all has a dialog open, or a script that does not end.
pub const PAGE_TIMEOUT: Duration = Duration::from_secs(2);

/// One reading of one context.
pub struct OriginReader<'a> {
    pub manager: &'a StorageManager,
    pub context: &'a str,
    pub left_out: Vec<String>,
    /// The bytes that the tabs of a checkpoint take, and that the origins must leave free.
    pub reserved: usize,
    /// The tabs that have already failed to answer in this reading.
    pub failed_targets: HashSet<String>,
    scope: ReadScope,
    deadline: Instant,
    /// The origins that need no further attempt in this reading.
    finished: HashSet<String>,
}

/// A frame with an origin that can have storage.
struct Frame {
    id: String,
    origin: String,
    is_top_level: bool,
}

impl<'a> OriginReader<'a> {
    pub fn new(manager: &'a StorageManager, context: &'a str, scope: ReadScope) -> Self {
        Self {
            manager,
            context,
            left_out: Vec::new(),
            reserved: 0,
            failed_targets: HashSet::new(),
            scope,
            deadline: Instant::now() + TRANSFER_TIMEOUT * manager.slowness,
            finished: HashSet::new(),
        }
    }

    pub async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if Instant::now() >= self.deadline {
            return Err(Error::TimedOut);
        }
        timeout_at(self.deadline, self.manager.within(limit, work))
            .await
            .unwrap_or(Err(Error::TimedOut))
    }

    /// Reads the origins, and returns descriptions of what could not be read.
    pub async fn read_origins(mut self) -> Result<Vec<String>, Error> {
        let targets: Vec<Target> = {
            let tracker = self.manager.tracker.borrow();
            let all = tracker.tabs.iter().chain(&tracker.frames);
            all.filter(|target| target.context == self.context).cloned().collect()
        };
        for target in targets {
            if let Some(origin) = origin_of(&target.url)
                && !self.failed_targets.contains(&target.id)
            {
                self.read_target(&target, origin).await?;
            }
        }
        self.read_unshown().await?;
        if self.manager.with_context(self.context, |state| state.has_missed_some)? {
            self.left_out.push(format!("all origins but the first {MAX_ORIGINS}"));
        }
        Ok(self.left_out)
    }

    /// Reads the origins of a target's frames. `origin` is that of the target itself.
    async fn read_target(&mut self, target: &Target, origin: String) -> Result<(), Error> {
        let open = async {
            let attached = self.manager.stay_attached(target).await?;
            let tree = attached.call("Page.getFrameTree", json!({})).await?;
            Ok((attached, tree))
        };
        let (attached, tree) = match self.within(PAGE_TIMEOUT, open).await {
            Ok(opened) => opened,
            // A helper tab could share the page's process, and then would hang too.
            Err(Error::TimedOut) if self.scope == ReadScope::Changes => {
                self.finished.insert(origin);
                return Ok(());
            }
            Err(Error::TimedOut) => {
                let what = format!("the latest changes of a page at {origin}");
                return self.report(Error::TimedOut, &what);
            }
            // The target has closed. If the browser has gone, the next command says so.
            Err(_) => return Ok(()),
        };
        let mut frames = Vec::new();
        list_frames(&tree["frameTree"], &mut frames);
        for frame in frames {
            self.manager.track(|tracker| tracker.record_frame(&target.id, &frame.origin));
            if self.finished.contains(&frame.origin) {
                continue;
            }
            let frame_reader = FrameReader { attached: &attached, frame: &frame.id };
            match self.within(ORIGIN_TIMEOUT, self.read_frame(&frame_reader, &frame)).await {
                Ok(Some(skipped)) => self.finish(frame.origin, Ok(skipped))?,
                Err(error @ (Error::TimedOut | Error::TooLarge)) => {
                    self.finish(frame.origin, Err(error))?;
                }
                // A helper tab can read what this frame cannot.
                Ok(None) | Err(_) => {}
            }
        }
        Ok(())
    }

    /// Returns how many records were skipped, or `None` if the frame's storage is partitioned and
    /// so is not the origin's own.
    async fn read_frame(
        &self,
        frame_reader: &FrameReader<'_>,
        frame: &Frame,
    ) -> Result<Option<u32>, Error> {
        let Frame { id, origin, is_top_level } = frame;
        if !is_top_level {
            let key =
                frame_reader.attached.call("Storage.getStorageKey", json!({"frameId": id})).await?;
            if key["storageKey"] != format!("{origin}/") {
                return Ok(None);
            }
        }
        let is_unchanged =
            self.scope == ReadScope::Changes && self.watch(frame_reader, origin).await?;
        if is_unchanged && self.visited(origin, |visited| visited.is_too_large) == Some(true) {
            return Ok(Some(0));
        }
        self.read_origin(frame_reader, origin, !is_unchanged).await.map(Some)
    }

    /// Makes sure that changes to an origin's IndexedDB are reported. Returns whether there have
    /// been none since it was last read.
    async fn watch(&self, frame_reader: &FrameReader<'_>, origin: &str) -> Result<bool, Error> {
        let session = &frame_reader.attached.session;
        let state = self.visited(origin, |visited| {
            let is_unchanged = visited.databases_read_at > visited.databases_changed_at;
            (visited.watcher.as_ref() == Some(session)).then_some(is_unchanged)
        });
        if let Some(is_unchanged) = state.flatten() {
            return Ok(is_unchanged);
        }
        frame_reader
            .attached
            .call("Storage.trackIndexedDBForOrigin", json!({"origin": origin}))
            .await?;
        let now = self.manager.track(Tracker::now);
        self.visited(origin, |visited| {
            visited.watcher = Some(session.clone());
            visited.databases_changed_at = now;
        });
        Ok(false)
    }

    async fn read_unshown(&mut self) -> Result<(), Error> {
        let is_due = |visited: &Visited| {
            self.scope == ReadScope::Everything || visited.shown_at > visited.settled_at
        };
        let origins: Vec<String> = self.manager.with_context(self.context, |state| {
            let due = state.visited.iter().filter(|(_, visited)| is_due(visited));
            due.map(|(origin, _)| origin.clone()).filter(|o| !self.finished.contains(o)).collect()
        })?;
        if origins.is_empty() {
            return Ok(());
        }
        let helper = match self.manager.helper_tab(self.context).await {
            Ok(helper) => helper,
            Err(error) => return self.report(error, "the origins that no tab shows"),
        };
        for origin in origins {
            let began_at = self.manager.track(Tracker::now);
            let read = async {
                helper.enter(&origin).await?;
                let frame_reader = FrameReader { attached: &helper, frame: &helper.target };
                self.read_origin(&frame_reader, &origin, true).await
            };
            let outcome = self.within(ORIGIN_TIMEOUT, read).await;
            // Any other failure would only be repeated. The last reading tries it again.
            if !matches!(outcome, Err(Error::TimedOut)) {
                self.visited(&origin, |visited| visited.settled_at = began_at);
            }
            self.finish(origin, outcome)?;
        }
        Ok(())
    }

    /// Reads and stores one origin. Returns how many records were skipped.
    async fn read_origin(
        &self,
        frame_reader: &FrameReader<'_>,
        origin: &str,
        with_databases: bool,
    ) -> Result<u32, Error> {
        let began_at = self.manager.track(Tracker::now);
        let answer = frame_reader.read(origin, with_databases).await;
        if self.visited(origin, |visited| visited.read_at > began_at) == Some(true) {
            // A reading that began later has finished first.
            return Ok(0);
        }
        let outcome = answer.and_then(|ReadAnswer { reading, skipped }| {
            self.manager.store_origin(self.context, reading, self.reserved).map(|()| skipped)
        });
        if matches!(outcome, Ok(_) | Err(Error::TooLarge)) {
            self.visited(origin, |visited| {
                visited.is_too_large = outcome.is_err();
                // A reading of localStorage alone must not make a complete one look outdated.
                if with_databases {
                    visited.read_at = began_at;
                    visited.databases_read_at = began_at;
                }
            });
        }
        outcome
    }

    fn finish(&mut self, origin: String, outcome: Result<u32, Error>) -> Result<(), Error> {
        match outcome {
            Ok(0) => {}
            Ok(skipped) => self.left_out.push(format!(
                "{origin}: {skipped} IndexedDB records that cannot be copied, such as keys that \
                 are not extractable"
            )),
            Err(error) => self.report(error, &origin)?,
        }
        self.finished.insert(origin);
        Ok(())
    }

    /// Reports a failure, unless a later reading will try again. It fails if the browser has gone.
    fn report(&mut self, error: Error, what: &str) -> Result<(), Error> {
        let is_lasting = matches!(error, Error::TooLarge | Error::Browser(CallError::Gone));
        if is_lasting || self.scope == ReadScope::Everything {
            record_failure::<()>(Err(error), what, &mut self.left_out)?;
        }
        Ok(())
    }

    fn visited<T>(&self, origin: &str, change: impl FnOnce(&mut Visited) -> T) -> Option<T> {
        let outcome = self
            .manager
            .with_context(self.context, |state| state.visited.get_mut(origin).map(change));
        outcome.ok().flatten()
    }
}

fn list_frames(tree: &Value, frames: &mut Vec<Frame>) {
    let frame = &tree["frame"];
    if let Some(origin) = frame["securityOrigin"].as_str().and_then(origin_of) {
        let is_top_level = frame.get("parentId").is_none();
        frames.push(Frame { id: text(&frame["id"], 128), origin, is_top_level });
    }
    for child in tree["childFrames"].as_array().into_iter().flatten() {
        list_frames(child, frames);
    }
}
