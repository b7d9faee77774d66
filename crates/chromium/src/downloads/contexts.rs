//! Finds the context of a download's frame, which CDP's events do not name.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::control::{Control, cdp_id};

/// How many of the latest targets are remembered.
const REMEMBERED: usize = 1024;

/// How long a page gets to list its frames. One that shows a dialog does not answer.
const FRAMES_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Contexts {
    control: Arc<Control>,
    /// A tab that has opened only for a download has closed before the browser can be asked about it.
    latest: Mutex<VecDeque<Target>>,
}

struct Target {
    id: String,
    context: String,
}

impl Target {
    /// Reads CDP's description of a target that can have frames.
    fn from_info(info: &Value) -> Option<Self> {
        let has_frames = info["type"] == "page" || info["type"] == "iframe";
        let id = cdp_id(&info["targetId"]).filter(|_| has_frames)?;
        Some(Self { id: id.into(), context: cdp_id(&info["browserContextId"])?.into() })
    }
}

impl Contexts {
    pub fn new(control: Arc<Control>) -> Self {
        Self { control, latest: Mutex::default() }
    }

    /// Takes the description of a new target.
    pub fn remember(&self, info: &Value) {
        let mut latest = self.latest.lock();
        latest.extend(Target::from_info(info));
        if latest.len() > REMEMBERED {
            latest.pop_front();
        }
    }

    /// Returns the id of a frame's context, which is empty for the default one.
    pub async fn of_frame(&self, frame: &str) -> Option<String> {
        let context = match self.remembered(frame) {
            Some(context) => context,
            None => self.search(frame).await?,
        };
        let created = self.control.call("Target.getBrowserContexts", json!({})).await.ok()?;
        let is_created = created["browserContextIds"].as_array()?.iter().any(|id| *id == context);
        Some(if is_created { context } else { String::new() })
    }

    fn remembered(&self, frame: &str) -> Option<String> {
        Some(self.latest.lock().iter().rfind(|target| target.id == frame)?.context.clone())
    }

    /// Looks for a frame in every page.
    async fn search(&self, frame: &str) -> Option<String> {
        let listed = self.control.call("Target.getTargets", json!({})).await.ok()?;
        for target in listed["targetInfos"].as_array()?.iter().filter_map(Target::from_info) {
            if target.id == frame || self.has_frame(&target.id, frame).await.unwrap_or(false) {
                return Some(target.context);
            }
        }
        None
    }

    async fn has_frame(&self, target: &str, frame: &str) -> anyhow::Result<bool> {
        let params = json!({"targetId": target, "flatten": true});
        let attached = self.control.call("Target.attachToTarget", params).await?;
        let session = attached["sessionId"].as_str().unwrap_or_default();
        let tree = self.control.call_in(session, "Page.getFrameTree", json!({}));
        let tree = timeout(FRAMES_TIMEOUT, tree).await;
        self.control.call("Target.detachFromTarget", json!({"sessionId": session})).await?;
        Ok(is_in_tree(&tree??["frameTree"], frame))
    }
}

fn is_in_tree(tree: &Value, frame: &str) -> bool {
    let mut children = tree["childFrames"].as_array().into_iter().flatten();
    tree["frame"]["id"] == frame || children.any(|child| is_in_tree(child, frame))
}
