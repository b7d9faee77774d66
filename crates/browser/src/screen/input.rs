//! Sends a person's input to one tab, and sets the tab up for as long as they have control.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::join_all;
use glovebox_api::page::CallError;
use serde_json::{Value, json};

use super::model::{Phase, TouchPoint, ViewerInput};
use super::{PageSize, ScreenClient, SessionPurpose};

/// The name of the isolated world that `assist.js` runs in.
pub const WORLD: &str = "glovebox-viewer";

const ASSIST: &str = include_str!("../../scripts/assist.js");

/// The expression under which a world keeps `assist.js`. A plain name could be taken by an
/// element's id.
const HELPER: &str = "self[Symbol.for('assist')]";

/// The most worlds that are remembered, the newest first.
const MAX_WORLDS: usize = 256;
const MAX_TOUCH_POINTS: usize = 10;

/// How long pages get to stop `assist.js`. A blocked page keeps it, to little effect.
const DETACH_TIMEOUT: Duration = Duration::from_millis(500);

/// An execution context or a DOM node, and the session that knows it.
pub struct RemoteRef {
    pub session: String,
    pub id: i64,
}

pub struct InputSession {
    pub session: String,
    worlds: VecDeque<RemoteRef>,
    /// Where the open drop-down list and the open file chooser are.
    pub select: Option<RemoteRef>,
    pub chooser: Option<RemoteRef>,
}

impl InputSession {
    pub async fn attach(client: &ScreenClient, tab: &str) -> Result<Self, CallError> {
        let session = client.session(tab, SessionPurpose::Input).await?;
        Self::prepare(client, &session).await;
        // This makes the person the tab's driver, whose dialogs no CDP client dismisses.
        client.notify(&session, "Runtime.evaluate", json!({"expression": ""})).await;
        Ok(Self { session, worlds: VecDeque::new(), select: None, chooser: None })
    }

    /// Readies the tab, or a frame of it that has a process of its own.
    pub async fn prepare(client: &ScreenClient, session: &str) {
        let assist = ASSIST.replace("export default ", "");
        let source = format!("{HELPER}?.stop(); {HELPER} = ({assist})((json) => report(json))");
        let frames = json!([{"type": "iframe"}]);
        let settings = [
            ("Page.enable", json!({})),
            ("Runtime.enable", json!({})),
            ("Runtime.addBinding", json!({"name": "report", "executionContextName": WORLD})),
            (
                "Page.addScriptToEvaluateOnNewDocument",
                json!({"source": source, "worldName": WORLD, "runImmediately": true}),
            ),
            ("Page.setInterceptFileChooserDialog", json!({"enabled": true})),
            (
                "Target.setAutoAttach",
                json!({"autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true, "filter": frames}),
            ),
        ];
        for (method, params) in settings {
            client.notify(session, method, params).await;
        }
    }

    pub fn add_world(&mut self, world: RemoteRef) {
        self.worlds.push_front(world);
        self.worlds.truncate(MAX_WORLDS);
    }

    pub async fn detach(self, client: &ScreenClient) {
        let stop = |RemoteRef { session, id }: &RemoteRef| {
            let params = json!({"expression": format!("{HELPER}?.stop()"), "contextId": id});
            let session = session.clone();
            async move { client.call(&session, "Runtime.evaluate", params).await }
        };
        let stopping: Vec<_> = self.worlds.iter().map(stop).collect();
        let _ = tokio::time::timeout(DETACH_TIMEOUT, join_all(stopping)).await;
        let settings = [
            ("Target.setAutoAttach", json!({"autoAttach": false, "waitForDebuggerOnStart": false})),
            ("Page.setInterceptFileChooserDialog", json!({"enabled": false})),
            ("Runtime.removeBinding", json!({"name": "report"})),
            ("Runtime.disable", json!({})),
            ("Page.disable", json!({})),
        ];
        for (method, params) in settings {
            client.notify(&self.session, method, params).await;
        }
    }

    pub async fn choose(&mut self, client: &ScreenClient, index: u32) {
        let Some(RemoteRef { session, id }) = self.select.take() else { return };
        let expression = format!("{HELPER}.choose({index})");
        let params = json!({"expression": expression, "contextId": id, "userGesture": true});
        client.notify(&session, "Runtime.evaluate", params).await;
    }

    pub async fn give_files(&mut self, client: &ScreenClient, files: Vec<String>) {
        let Some(RemoteRef { session, id }) = self.chooser.take() else { return };
        client
            .notify(&session, "DOM.setFileInputFiles", json!({"backendNodeId": id, "files": files}))
            .await;
    }
}

/// Returns the CDP command for a viewer's pointer or keyboard input, on a page of this `size`.
pub fn command(viewer_input: &ViewerInput, size: PageSize) -> Option<(&'static str, Value)> {
    // A drag goes on outside the picture.
    let point = |x: f32, y: f32| {
        (f64::from(x.clamp(-1.0, 2.0)) * size.width, f64::from(y.clamp(-1.0, 2.0)) * size.height)
    };
    Some(match viewer_input {
        &ViewerInput::Mouse { phase, x, y, button, buttons, clicks, modifiers } => {
            let kind = *["mousePressed", "mouseMoved", "mouseReleased"].get(phase as usize)?;
            let (x, y) = point(x, y);
            let button = match phase {
                Phase::Move if buttons & 1 == 0 => "none",
                _ => ["left", "middle", "right", "back", "forward"].get(usize::from(button))?,
            };
            let event = json!({
                "type": kind, "x": x, "y": y, "button": button, "buttons": buttons,
                "clickCount": clicks, "modifiers": modifiers,
            });
            ("Input.dispatchMouseEvent", event)
        }
        &ViewerInput::Wheel { x, y, dx, dy, modifiers } => {
            let (x, y) = point(x, y);
            let [dx, dy] = [dx, dy].map(|pixels| pixels.clamp(-1e5, 1e5));
            let event = json!({
                "type": "mouseWheel", "x": x, "y": y, "deltaX": dx, "deltaY": dy, "modifiers": modifiers,
            });
            ("Input.dispatchMouseEvent", event)
        }
        ViewerInput::Touch { phase, points } => {
            let touch_point = |&TouchPoint { id, x, y }| json!({"id": id, "x": point(x, y).0, "y": point(x, y).1});
            let points: Vec<_> = points.iter().take(MAX_TOUCH_POINTS).map(touch_point).collect();
            let kind = ["touchStart", "touchMove", "touchEnd", "touchCancel"][*phase as usize];
            ("Input.dispatchTouchEvent", json!({"type": kind, "touchPoints": points}))
        }
        ViewerInput::Key { down, key, code, key_code, text, modifiers, repeat } => {
            let kind = match (down, text.is_empty()) {
                (false, _) => "keyUp",
                (true, true) => "rawKeyDown",
                (true, false) => "keyDown",
            };
            let event = json!({
                "type": kind, "key": key, "code": code, "windowsVirtualKeyCode": key_code,
                "text": text, "modifiers": modifiers, "autoRepeat": repeat,
                "isKeypad": code.starts_with("Numpad"),
            });
            ("Input.dispatchKeyEvent", event)
        }
        ViewerInput::Text { text, .. } => ("Input.insertText", json!({"text": text})),
        ViewerInput::Compose { text } => {
            let end = text.encode_utf16().count();
            (
                "Input.imeSetComposition",
                json!({"text": text, "selectionStart": end, "selectionEnd": end}),
            )
        }
        _ => return None,
    })
}
