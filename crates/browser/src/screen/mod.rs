//! Shows a browser to a person: the screencast of one tab, the list of tabs, and the person's
//! input.
//!
//! The tab that is shown follows the agent, or the person while one has control.

mod client;
mod controlled_tab;
mod events;
mod gestures;
mod login;
pub mod model;
mod screencast;
mod takeover;
mod task;

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::page::CallError;
use serde_json::json;
use tokio::sync::{mpsc, watch};

pub use self::client::ScreenClient;
use self::client::SessionPurpose;
use self::events::{EventParser, ScreenEvent};
use self::model::{View, ViewerInput};
use self::task::ScreenTask;

/// More events or commands than this wait only while the browser is stuck, and are then dropped.
const QUEUE: usize = 1024;

/// Receives a screencast's frames, to encode them.
#[async_trait]
pub trait FrameSink: Send + Sync {
    /// Returns the longest side of a frame, in pixels.
    fn max_side(&self) -> u16;

    /// Returns the largest size of a frame, in bytes.
    fn max_bytes(&self) -> usize;

    /// Takes the newest frame, which the guest says is a JPEG. One over the limit is cut just past it.
    fn submit(&self, frame: Vec<u8>);

    /// Waits until there is room for more.
    async fn ready(&self);

    /// Waits until the sink has closed for good.
    async fn closed(&self);
}

/// Shows a browser until it is dropped.
pub struct Screen {
    commands: mpsc::Sender<ScreenCommand>,
    view: watch::Receiver<View>,
}

/// A page's size in CSS pixels.
#[derive(Clone, Copy, Default)]
struct PageSize {
    width: f64,
    height: f64,
}

enum ScreenCommand {
    ViewerInput(ViewerInput),
    /// The paths, in the guest, of the files for the open file chooser.
    Files(Vec<String>),
}

impl Screen {
    /// Opens a screen. `control` has a number for each turn that a person takes, and `None` between
    /// them.
    pub fn open(
        client: Arc<ScreenClient>,
        sink: Arc<dyn FrameSink>,
        control: watch::Receiver<Option<u64>>,
    ) -> Self {
        let (event_sender, events) = mpsc::channel(QUEUE);
        let mut parser = EventParser::new(Arc::clone(&sink));
        let on_event = move |event| {
            // An event that is dropped from the queue is never answered, so those that the browser
            // waits for have room reserved.
            let fits =
                |event: &ScreenEvent| event.needs_answer() || event_sender.capacity() > QUEUE / 4;
            if let Some(event) = parser.parse(event).filter(fits) {
                let _ = event_sender.try_send(event);
            }
        };
        let (commands, command_receiver) = mpsc::channel(QUEUE);
        let (shown, view) = watch::channel(View::default());
        tokio::spawn(async move {
            let _listening = client.listen(Box::new(on_event)).await;
            ScreenTask::new(Arc::clone(&client), sink, shown, control)
                .run(events, command_receiver)
                .await;
        });
        Self { commands, view }
    }

    /// Returns the tabs, and whatever else is shown beside the frames.
    pub fn view(&self) -> watch::Receiver<View> {
        self.view.clone()
    }

    /// Sends input from the person who has control. It does nothing while nobody has.
    pub fn send_input(&self, viewer_input: ViewerInput) {
        let _ = self.commands.try_send(ScreenCommand::ViewerInput(viewer_input));
    }

    /// Answers the open file chooser with files that the guest has.
    pub fn choose_files(&self, paths: Vec<String>) {
        let _ = self.commands.try_send(ScreenCommand::Files(paths));
    }
}

/// Captures one frame of the tab that a [`Screen`] would show, without starting one.
pub async fn thumbnail(client: &ScreenClient, max_bytes: usize) -> Result<Vec<u8>, CallError> {
    let tabs = task::tabs(client).await?;
    let tab = task::current(&tabs, &client.tab_list.borrow());
    let tab = tab.ok_or(CallError::Refused("it has no tab".into()))?;
    let session = client.session(&tab.id, SessionPurpose::Screencast).await?;
    // A clip or a scale would change the page's size for a moment.
    let params = json!({"format": "jpeg", "quality": 70});
    let picture = client.call(&session, "Page.captureScreenshot", params).await?;
    Ok(decode(picture["data"].as_str().unwrap_or_default(), max_bytes))
}

/// Decodes a frame. Base64 that is not valid gives no bytes, and too much gives just over
/// `max_bytes`.
fn decode(base64: &str, max_bytes: usize) -> Vec<u8> {
    let kept = base64.len().min(max_bytes.div_ceil(3) * 4 + 4);
    BASE64_STANDARD.decode(&base64.as_bytes()[..kept]).unwrap_or_default()
}
