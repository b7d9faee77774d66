//! A browser as a person has it: the frames of one tab, the tabs, and their own input.
//!
//! The tab that is shown follows the agent, or the person while one has control.

mod camera;
mod hands;
mod heard;
pub mod model;
mod stage;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use self::model::{Gesture, View};
use self::stage::Stage;
use crate::link::Link;
use crate::page::text;
use crate::relay::Role;
use crate::{CallError, Relay};

/// More news or input than this waits only while the browser is stuck, and is then dropped.
const QUEUE: usize = 256;

/// How long the browser gets for a command that no page has a part in.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whoever encodes the frames.
#[async_trait]
pub trait Audience: Send + Sync {
    /// The longest side, in pixels, and the most bytes of a frame.
    fn limits(&self) -> (u16, usize);

    /// Takes the newest frame, which the guest says is a JPEG. One over the limit is cut just past it.
    fn show(&self, frame: Vec<u8>);

    /// Waits until there is room for more.
    async fn has_room(&self);
}

/// Shows a browser for as long as it lives.
pub struct Screen {
    orders: mpsc::Sender<Order>,
    view: watch::Receiver<View>,
    _task: AbortOnDropHandle<()>,
}

enum Order {
    Gesture(Gesture),
    /// Paths in the guest, for the file chooser that is open.
    Files(Vec<String>),
}

impl Screen {
    /// `control` has a number for each turn that a person takes, and `None` between them.
    pub async fn open(
        relay: &Relay,
        audience: Arc<dyn Audience>,
        control: watch::Receiver<Option<u64>>,
        slowness: u32,
    ) -> Result<Self, CallError> {
        let (news, heard) = mpsc::channel(QUEUE);
        let mut ear = heard::Ear::new(Arc::clone(&audience));
        let hear = move |event| drop(ear.hear(event).map(|heard| news.try_send(heard)));
        let line = Line::open(relay, hear, slowness).await?;
        let ((orders, ordered), (shown, view)) =
            (mpsc::channel(QUEUE), watch::channel(View::default()));
        let stage = Stage::new(line, audience, shown, control, relay.driven());
        let _task = AbortOnDropHandle::new(tokio::spawn(stage.run(heard, ordered)));
        Ok(Self { orders, view, _task })
    }

    /// The tabs, and whatever else is shown beside the frames.
    pub fn view(&self) -> watch::Receiver<View> {
        self.view.clone()
    }

    /// Acts for the person who has control. It does nothing while nobody has.
    pub fn perform(&self, gesture: Gesture) {
        let _ = self.orders.try_send(Order::Gesture(gesture));
    }

    /// Answers the open file chooser with files that the guest has.
    pub fn choose_files(&self, paths: Vec<String>) {
        let _ = self.orders.try_send(Order::Files(paths));
    }
}

/// One frame of the tab that a [`Screen`] would show, without starting one.
pub async fn glance(relay: &Relay, max_bytes: usize, slowness: u32) -> Result<Vec<u8>, CallError> {
    let line = Line::open(relay, drop, slowness).await?;
    let (tabs, driven) = (stage::tabs(&line, &[]).await?, relay.driven().borrow().clone());
    let tab = stage::followed(&tabs, &driven).ok_or(CallError::Refused("it has no tab".into()))?;
    let session = line.attach(&tab.id).await?;
    // A clip or a scale would change the page's size for a moment.
    let params = json!({"format": "jpeg", "quality": 70});
    let picture = line.call(&session, "Page.captureScreenshot", params).await?;
    Ok(decode(picture["data"].as_str().unwrap_or_default(), max_bytes))
}

/// Base64 that is not valid gives no bytes, and too much gives just over `max_bytes`.
fn decode(base64: &str, max_bytes: usize) -> Vec<u8> {
    let kept = base64.len().min(max_bytes.div_ceil(3) * 4 + 4);
    BASE64_STANDARD.decode(&base64.as_bytes()[..kept]).unwrap_or_default()
}

/// A link whose calls have a deadline.
struct Line {
    link: Link,
    patience: Duration,
}

impl Line {
    async fn open(
        relay: &Relay,
        hear: impl FnMut(crate::link::Event) + Send + 'static,
        slowness: u32,
    ) -> Result<Self, CallError> {
        let link = Link::open(relay, Role::Screen, hear).await?;
        Ok(Self { link, patience: PATIENCE * slowness })
    }

    async fn call(&self, session: &str, method: &str, params: Value) -> Result<Value, CallError> {
        let answer = tokio::time::timeout(self.patience, self.link.call(session, method, params));
        answer.await.unwrap_or_else(|_| Err(CallError::Refused("it did not answer in time".into())))
    }

    async fn tell(&self, session: &str, method: &str, params: Value) {
        self.link.tell(session, method, params).await;
    }

    async fn attach(&self, target: &str) -> Result<String, CallError> {
        let params = json!({"targetId": target, "flatten": true});
        Ok(text(&self.call("", "Target.attachToTarget", params).await?["sessionId"], 64))
    }

    /// Once it returns, nothing more is heard from `session`.
    async fn detach(&self, session: &str) {
        let _ = self.call("", "Target.detachFromTarget", json!({"sessionId": session})).await;
    }
}
