//! Translates a person's pointer and keyboard input into CDP commands.

use serde_json::{Value, json};

use super::PageSize;
use super::model::{Phase, TouchPoint, ViewerInput};

const MAX_TOUCH_POINTS: usize = 10;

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

/// Returns the key events that paste the clipboard, as pages expect them.
pub fn paste_keys() -> [Value; 2] {
    const CONTROL: u8 = 2;
    let key = |kind: &str, commands: &[&str]| {
        json!({
            "type": kind, "key": "v", "code": "KeyV", "windowsVirtualKeyCode": b'V',
            "modifiers": CONTROL, "commands": commands,
        })
    };
    [key("rawKeyDown", &["paste"]), key("keyUp", &[])]
}

/// Returns the key event that closes a pop-up of Chromium's own, which takes the keys while it is
/// open.
pub fn escape_key() -> Value {
    json!({"type": "rawKeyDown", "key": "Escape", "code": "Escape", "windowsVirtualKeyCode": 27})
}
