//! Watches the browser's downloads, whichever client started them.

use glovebox_api::page::CallError;
use serde_json::json;
use tokio::sync::mpsc;

use crate::Relay;
use crate::cdp::{CdpClient, Event};

/// The most events that may wait. A page cannot start downloads faster than they are handled.
const BACKLOG: usize = 1024;

/// An event of one download. `id` is its file's name in the guest's download folder.
#[derive(Debug)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum DownloadEvent {
    /// The download has started, and the page suggests this `name`.
    Started { id: String, name: String },
    /// The download has ended, either complete or cancelled.
    Ended { id: String, is_complete: bool },
}

/// A subscription to downloads.
pub struct DownloadWatcher(CdpClient);

impl DownloadWatcher {
    /// Allows downloads in the default context, and subscribes to those of every context.
    pub async fn start(relay: &Relay) -> Result<(Self, mpsc::Receiver<DownloadEvent>), CallError> {
        let (sender, events) = mpsc::channel(BACKLOG);
        let cdp = CdpClient::open(relay, crate::relay::Role::Service, move |event| {
            drop(read(&event).map(|download| sender.try_send(download)))
        })
        .await?;
        cdp.call("", "Browser.setDownloadBehavior", json!({"eventsEnabled": true})).await?;
        Ok((Self(cdp), events))
    }

    /// Waits until the events of everything that has happened so far are in the queue.
    pub async fn catch_up(&self) {
        let _ = self.0.call("", "Browser.getVersion", json!({})).await;
    }
}

fn read(Event { method, params, .. }: &Event) -> Option<DownloadEvent> {
    let is_guid =
        |id: &&str| id.len() <= 64 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let id = params["guid"].as_str().filter(is_guid)?.to_owned();
    match (method.as_str(), params["state"].as_str()) {
        ("Browser.downloadWillBegin", _) => Some(DownloadEvent::Started {
            id,
            name: params["suggestedFilename"].as_str()?.chars().take(1000).collect(),
        }),
        ("Browser.downloadProgress", Some(state @ ("completed" | "canceled"))) => {
            Some(DownloadEvent::Ended { id, is_complete: state == "completed" })
        }
        _ => None,
    }
}
