//! Moves each download from the session to the folder that the client has named.
//!
//! This follows the events of the program's own connection, because some clients ask for none and only
//! watch the folder.

mod contexts;
mod folders;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::SetOnce;
use tokio_util::task::TaskTracker;

use self::contexts::Contexts;
pub use self::folders::{Behavior, Naming};
use self::folders::{Folders, plain_names};
use crate::control::{Control, cdp_id};
use crate::report;
use crate::session::Session;

/// How many downloads are remembered, running or not.
const REMEMBERED: usize = 4096;

pub struct Downloads {
    session: Session,
    control: Arc<Control>,
    contexts: Contexts,
    folders: Mutex<Folders>,
    latest: Mutex<VecDeque<Arc<Download>>>,
    /// Counts the downloads that are complete in the session, and not yet in their folder.
    moving: TaskTracker,
}

#[derive(Default)]
struct Download {
    guid: String,
    /// Whether the browser has completed the download, once that has ended.
    is_complete: SetOnce<bool>,
    outcome: SetOnce<Outcome>,
}

enum Outcome {
    Saved(PathBuf),
    /// The client has named no folder, so the file stays among the session's.
    Kept,
    Failed,
}

impl Downloads {
    /// `preferred` is the folder that the profile's preferences name.
    pub fn new(session: Session, control: Arc<Control>, preferred: Option<PathBuf>) -> Arc<Self> {
        let mut folders = Folders::default();
        folders.preferred = preferred.map(|folder| Behavior::Save(folder, Naming::Numbered));
        let moving = TaskTracker::new();
        moving.close();
        Arc::new(Self {
            session,
            contexts: Contexts::new(Arc::clone(&control)),
            control,
            folders: folders.into(),
            latest: Mutex::default(),
            moving,
        })
    }

    /// Has the browser save the default context's downloads for the server, and tell of every download
    /// and every new tab.
    pub async fn enable(&self) -> anyhow::Result<()> {
        let behavior = json!({"behavior": "allow", "eventsEnabled": true});
        tokio::try_join!(
            self.control.call("Browser.setDownloadBehavior", behavior),
            self.control.call("Target.setDiscoverTargets", json!({"discover": true})),
        )?;
        Ok(())
    }

    /// Notes a client's `setDownloadBehavior`, and changes it into what the server is to be sent.
    /// The default context has the empty id.
    pub fn set_behavior(&self, context: &str, params: &mut Value) {
        let folder =
            params["downloadPath"].as_str().and_then(|path| std::path::absolute(path).ok());
        let behavior = match params["behavior"].as_str() {
            Some("deny") => Some(Behavior::Deny),
            Some("allow") => folder.map(|folder| Behavior::Save(folder, Naming::Suggested)),
            Some("allowAndName") => folder.map(|folder| Behavior::Save(folder, Naming::Guid)),
            _ => None,
        };
        // The server lets no client deny the default context's downloads, so this program cancels them.
        if context.is_empty() {
            params["behavior"] = "allow".into();
        }
        params["downloadPath"] = "/".into();
        self.folders.lock().set(context, behavior);
    }

    /// A behaviour that is set through a tab holds for the tab's whole context, as in Chromium.
    pub async fn set_behavior_of_tab(&self, tab: &str, params: &mut Value) {
        self.set_behavior(&self.contexts.of_frame(tab).await.unwrap_or_default(), params);
    }

    pub fn forget_context(&self, context: &str) {
        if !context.is_empty() {
            self.folders.lock().set(context, None);
        }
    }

    /// Takes an event of the program's own connection.
    pub fn follow(self: &Arc<Self>, event: &Value) {
        let params = &event["params"];
        if event["method"] == "Target.targetCreated" {
            return self.contexts.remember(&params["targetInfo"]);
        }
        let Some(download) = self.find(params) else { return };
        match (event["method"].as_str(), params["state"].as_str()) {
            (Some("Browser.downloadWillBegin"), _) => {
                let text = |name: &str| params[name].as_str().unwrap_or_default().to_owned();
                let start = Start { frame: text("frameId"), name: text("suggestedFilename") };
                tokio::spawn(Arc::clone(self).save(download, start));
            }
            (Some("Browser.downloadProgress"), Some(state @ ("completed" | "canceled"))) => {
                let _ = download.is_complete.set(state == "completed");
            }
            _ => {}
        }
    }

    /// Makes a download's event true of this machine, which for a completion means waiting for its file.
    /// Returns `None` for an event that must not reach the client.
    pub async fn localize(&self, mut event: Value) -> Option<Value> {
        let params = event.get_mut("params")?;
        let download = self.find(params)?;
        if let Some(name) = params.get_mut("suggestedFilename")
            && name.as_str().is_none_or(|name| name.contains(['/', '\\']) || name == "..")
        {
            *name = plain_names(name.as_str().unwrap_or_default()).next().into();
        }
        params.as_object_mut()?.remove("filePath");
        if params["state"] == "completed" {
            match download.outcome.wait().await {
                Outcome::Saved(path) => params["filePath"] = path.to_string_lossy().into(),
                Outcome::Kept => {}
                Outcome::Failed => params["state"] = "canceled".into(),
            }
        }
        Some(event)
    }

    /// Waits until the downloads that are complete have reached their folders.
    pub async fn finish(&self) {
        self.moving.wait().await;
    }

    /// Clients use the id as a file's name, so one that could be a path is refused.
    fn find(&self, params: &Value) -> Option<Arc<Download>> {
        let guid = cdp_id(&params["guid"])?;
        let mut latest = self.latest.lock();
        if let Some(known) = latest.iter().rfind(|known| known.guid == guid) {
            return Some(Arc::clone(known));
        }
        if latest.len() == REMEMBERED {
            let _ = latest.pop_front()?.is_complete.set(false);
        }
        latest.push_back(Arc::new(Download { guid: guid.into(), ..Download::default() }));
        latest.back().cloned()
    }

    async fn save(self: Arc<Self>, download: Arc<Download>, start: Start) {
        // A download may be complete, and its browser about to close, before its context is known.
        let finding_folder = self.moving.token();
        let context = self.contexts.of_frame(&start.frame).await;
        let behavior = match &context {
            Some(context) => self.folders.lock().get(context),
            None => self.folders.lock().common(),
        };
        if behavior == Some(Behavior::Deny) {
            let context = context.filter(|id| !id.is_empty());
            let params = json!({"guid": download.guid, "browserContextId": context});
            let _ = self.control.call("Browser.cancelDownload", params).await;
        }
        drop(finding_folder);
        let is_complete = *download.is_complete.wait().await;
        let _moving = self.moving.token();
        let outcome = match behavior {
            Some(Behavior::Save(folder, naming)) if is_complete => {
                let guid = download.guid.clone();
                let name = if naming == Naming::Guid { guid.clone() } else { start.name.clone() };
                let fetch = move |session: &Session| fetch(session, &guid, &folder, &name, naming);
                self.session.off_thread(fetch).await.map(Outcome::Saved).unwrap_or_else(|error| {
                    report(format_args!("the download {:?} has failed: {error:#}", start.name));
                    Outcome::Failed
                })
            }
            None if is_complete => {
                report(format_args!(
                    "{:?} stays in the session, as no folder is named",
                    start.name
                ));
                Outcome::Kept
            }
            _ => Outcome::Failed,
        };
        let _ = download.outcome.set(outcome);
    }
}

/// What is known of a download when it begins.
struct Start {
    frame: String,
    name: String,
}

fn fetch(
    Session { client, id }: &Session,
    guid: &str,
    folder: &Path,
    name: &str,
    naming: Naming,
) -> anyhow::Result<PathBuf> {
    let download = client.find_download(id, guid)?.parse()?;
    let Some((path, size)) = download.path.zip(download.size) else {
        bail!(download.detail.unwrap_or_default());
    };
    let saved = folders::save(folder, name, naming, client.get_file(id, &path)?, size);
    let saved = saved.with_context(|| folder.display().to_string())?;
    // The session's copy would count toward its quota, which a local browser does not have.
    let _ = client.delete_file(id, &path);
    Ok(saved)
}
