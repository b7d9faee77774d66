//! Hears of the browser's downloads, whichever client started them.

use serde_json::json;
use tokio::sync::mpsc;

use crate::link::{Event, Link};
use crate::{CallError, Relay};

/// The most news that may wait. A page cannot start downloads faster than they are noted.
const BACKLOG: usize = 1024;

/// News of one download. `id` is its file's name in the guest's download folder.
#[derive(Debug)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum News {
    /// It has begun, and the page suggests this `name`.
    Begun { id: String, name: String },
    /// It has ended, `whole` or not.
    Ended { id: String, whole: bool },
}

/// A subscription to downloads.
pub struct Watcher(Link);

impl Watcher {
    /// Allows downloads in the default context, and subscribes to those of every context.
    pub async fn start(relay: &Relay) -> Result<(Self, mpsc::Receiver<News>), CallError> {
        let (sender, news) = mpsc::channel(BACKLOG);
        let link = Link::open(relay, crate::relay::Role::Service, move |event| {
            drop(read(&event).map(|news| sender.try_send(news)))
        })
        .await?;
        link.call("", "Browser.setDownloadBehavior", json!({"eventsEnabled": true})).await?;
        Ok((Self(link), news))
    }

    /// Waits until the news of everything that has happened so far is in the queue.
    pub async fn catch_up(&self) {
        let _ = self.0.call("", "Browser.getVersion", json!({})).await;
    }
}

fn read(Event { method, params, .. }: &Event) -> Option<News> {
    let is_guid =
        |id: &&str| id.len() <= 64 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let id = params["guid"].as_str().filter(is_guid)?.to_owned();
    match (method.as_str(), params["state"].as_str()) {
        ("Browser.downloadWillBegin", _) => Some(News::Begun {
            id,
            name: params["suggestedFilename"].as_str()?.chars().take(1000).collect(),
        }),
        ("Browser.downloadProgress", Some(state @ ("completed" | "canceled"))) => {
            Some(News::Ended { id, whole: state == "completed" })
        }
        _ => None,
    }
}
