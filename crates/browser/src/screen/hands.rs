//! A person's input to one tab, and what is set up there for as long as they have control.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::model::{Finger, Gesture, Phase};
use super::{Line, Use};
use crate::CallError;

/// The name of the isolated world that `assist.js` runs in.
pub const WORLD: &str = "glovebox-viewer";

const ASSIST: &str = include_str!("../../scripts/assist.js");

/// Where a world keeps it. A plain name could be taken by an element's id.
const HELPER: &str = "self[Symbol.for('assist')]";

/// The most worlds that are remembered, the newest first.
const MAX_WORLDS: usize = 256;
const MAX_FINGERS: usize = 10;

/// How long pages get to take `assist.js` away. One that is blocked keeps it, to little effect.
const FAREWELL: Duration = Duration::from_millis(500);

/// An execution context or a DOM node, and the session that knows it.
pub struct Place {
    pub session: String,
    pub id: i64,
}

pub struct Hands {
    pub session: String,
    worlds: VecDeque<Place>,
    /// Where the open drop-down list and the open file chooser are.
    pub select: Option<Place>,
    pub chooser: Option<Place>,
}

impl Hands {
    pub async fn attach(line: &Line, tab: &str) -> Result<Self, CallError> {
        let session = line.session(tab, Use::Acting).await?;
        Self::prepare(line, &session).await;
        // This makes the person the tab's driver, whose dialogs no CDP client dismisses.
        line.tell(&session, "Runtime.evaluate", json!({"expression": ""})).await;
        Ok(Self { session, worlds: VecDeque::new(), select: None, chooser: None })
    }

    /// Readies the tab, or a frame of it that has a process of its own.
    pub async fn prepare(line: &Line, session: &str) {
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
            line.tell(session, method, params).await;
        }
    }

    pub fn note_world(&mut self, world: Place) {
        self.worlds.push_front(world);
        self.worlds.truncate(MAX_WORLDS);
    }

    pub async fn withdraw(self, line: &Line) {
        let stop = |Place { session, id }: &Place| {
            let params = json!({"expression": format!("{HELPER}?.stop()"), "contextId": id});
            let session = session.clone();
            async move { line.call(&session, "Runtime.evaluate", params).await }
        };
        let stopping: Vec<_> = self.worlds.iter().map(stop).collect();
        let _ = tokio::time::timeout(FAREWELL, join_all(stopping)).await;
        let settings = [
            ("Target.setAutoAttach", json!({"autoAttach": false, "waitForDebuggerOnStart": false})),
            ("Page.setInterceptFileChooserDialog", json!({"enabled": false})),
            ("Runtime.removeBinding", json!({"name": "report"})),
            ("Runtime.disable", json!({})),
            ("Page.disable", json!({})),
        ];
        for (method, params) in settings {
            line.tell(&self.session, method, params).await;
        }
    }

    pub async fn choose(&mut self, line: &Line, index: u32) {
        let Some(Place { session, id }) = self.select.take() else { return };
        let expression = format!("{HELPER}.choose({index})");
        let params = json!({"expression": expression, "contextId": id, "userGesture": true});
        line.tell(&session, "Runtime.evaluate", params).await;
    }

    pub async fn give_files(&mut self, line: &Line, files: Vec<String>) {
        let Some(Place { session, id }) = self.chooser.take() else { return };
        line.tell(&session, "DOM.setFileInputFiles", json!({"backendNodeId": id, "files": files}))
            .await;
    }
}

/// The CDP command for a gesture that is input, on a page of `size` CSS pixels.
pub fn command(gesture: &Gesture, size: (f64, f64)) -> Option<(&'static str, Value)> {
    // A drag goes on outside the picture.
    let point = |x: f32, y: f32| {
        (f64::from(x.clamp(-1.0, 2.0)) * size.0, f64::from(y.clamp(-1.0, 2.0)) * size.1)
    };
    Some(match gesture {
        &Gesture::Mouse { phase, x, y, button, buttons, clicks, modifiers } => {
            let (kind, (x, y)) = (
                *["mousePressed", "mouseMoved", "mouseReleased"].get(phase as usize)?,
                point(x, y),
            );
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
        &Gesture::Wheel { x, y, dx, dy, modifiers } => {
            let ((x, y), [dx, dy]) = (point(x, y), [dx, dy].map(|pixels| pixels.clamp(-1e5, 1e5)));
            let event = json!({
                "type": "mouseWheel", "x": x, "y": y, "deltaX": dx, "deltaY": dy, "modifiers": modifiers,
            });
            ("Input.dispatchMouseEvent", event)
        }
        Gesture::Touch { phase, points } => {
            let finger =
                |&Finger { id, x, y }| json!({"id": id, "x": point(x, y).0, "y": point(x, y).1});
            let points: Vec<_> = points.iter().take(MAX_FINGERS).map(finger).collect();
            let kind = ["touchStart", "touchMove", "touchEnd", "touchCancel"][*phase as usize];
            ("Input.dispatchTouchEvent", json!({"type": kind, "touchPoints": points}))
        }
        Gesture::Key { down, key, code, key_code, text, modifiers, repeat } => {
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
        Gesture::Text { text, .. } => ("Input.insertText", json!({"text": text})),
        Gesture::Compose { text } => {
            let end = text.encode_utf16().count();
            (
                "Input.imeSetComposition",
                json!({"text": text, "selectionStart": end, "selectionEnd": end}),
            )
        }
        _ => return None,
    })
}
