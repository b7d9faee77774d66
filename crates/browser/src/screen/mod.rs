//! A browser as a person has it: the frames of one tab, the tabs, and their own input.
//!
//! The tab that is shown follows the agent, or the person while one has control.

mod camera;
mod hands;
mod heard;
mod line;
pub mod model;
mod stage;

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tokio::sync::{mpsc, watch};

use self::heard::{Ear, Heard};
pub use self::line::Line;
use self::line::Use;
use self::model::{Gesture, View};
use self::stage::Stage;
use crate::CallError;

/// More news or input than this waits only while the browser is stuck, and is then dropped.
const QUEUE: usize = 256;

/// Whoever encodes the frames.
#[async_trait]
pub trait Audience: Send + Sync {
    /// The longest side, in pixels, and the most bytes of a frame.
    fn limits(&self) -> (u16, usize);

    /// Takes the newest frame, which the guest says is a JPEG. One over the limit is cut just past it.
    fn show(&self, frame: Vec<u8>);

    /// Waits until there is room for more.
    async fn has_room(&self);

    /// Waits until it can take no more frames, ever.
    async fn has_left(&self);
}

/// Shows a browser for as long as it lives.
pub struct Screen {
    orders: mpsc::Sender<Order>,
    view: watch::Receiver<View>,
}

enum Order {
    Gesture(Gesture),
    /// Paths in the guest, for the file chooser that is open.
    Files(Vec<String>),
}

impl Screen {
    /// `control` has a number for each turn that a person takes, and `None` between them.
    pub fn open(
        line: Arc<Line>,
        audience: Arc<dyn Audience>,
        control: watch::Receiver<Option<u64>>,
    ) -> Self {
        let ((news, heard), mut ear) = (mpsc::channel(QUEUE), Ear::new(Arc::clone(&audience)));
        let hear = move |event| {
            // A frame that is never heard of is never acknowledged, so frames have room reserved.
            let fits =
                |heard: &Heard| matches!(heard, Heard::Frame { .. }) || news.capacity() > QUEUE / 4;
            drop(ear.hear(event).filter(fits).map(|heard| news.try_send(heard)));
        };
        let ((orders, ordered), (shown, view)) =
            (mpsc::channel(QUEUE), watch::channel(View::default()));
        tokio::spawn(async move {
            let _listening = line.listen(Box::new(hear)).await;
            Stage::new(Arc::clone(&line), audience, shown, control).run(heard, ordered).await;
        });
        Self { orders, view }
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
pub async fn glance(line: &Line, max_bytes: usize) -> Result<Vec<u8>, CallError> {
    let (tabs, driven) = (stage::tabs(line, &[]).await?, line.relay.driven().borrow().clone());
    let tab = stage::followed(&tabs, &driven).ok_or(CallError::Refused("it has no tab".into()))?;
    let session = line.session(&tab.id, Use::Seeing).await?;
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
