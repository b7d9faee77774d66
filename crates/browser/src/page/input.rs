//! Sends real input events: the mouse, the keyboard, and drags.

use std::time::Duration;

use glovebox_api::page::{Button, Error, Modifier};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::PagesGuard;
use super::element::Point;
use super::keys::{self, Key};
use super::tabs::AttachedTab;

/// Libraries start a drag only after several small moves.
const DRAG_STEPS: u8 = 8;

const BUTTONS: [Button; 3] = [Button::Left, Button::Right, Button::Middle];

/// Where the agent's pointer is, and what it holds down.
#[derive(Default)]
pub struct InputState {
    pub pointer: Point,
    /// A bit for each button that is down, in the order of [`BUTTONS`].
    buttons: u8,
    modifiers: u8,
    /// What the page has put into the HTML drag that is under way.
    drag: Option<Value>,
}

/// How to click.
pub struct Click<'a> {
    pub button: Button,
    pub count: u8,
    /// How long each click holds the button down.
    pub delay: Duration,
    pub modifiers: &'a [Modifier],
}

impl Click<'_> {
    pub const SINGLE: Self =
        Self { button: Button::Left, count: 1, delay: Duration::ZERO, modifiers: &[] };
}

impl InputState {
    pub fn is_holding_button(&self) -> bool {
        self.buttons != 0
    }
}

impl PagesGuard<'_> {
    /// Moves the pointer. While a button is held, it goes in several steps, as in a drag.
    pub async fn move_pointer(&mut self, tab: &AttachedTab, to: Point) -> Result<(), Error> {
        let from = self.agent.input.pointer;
        let steps = if self.agent.input.is_holding_button() { DRAG_STEPS } else { 1 };
        for step in 1..steps {
            let share = f64::from(step) / f64::from(steps);
            let along =
                Point { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
            self.step_pointer(tab, along).await?;
        }
        self.step_pointer(tab, to).await
    }

    /// Moves the pointer with one event.
    pub async fn step_pointer(&mut self, tab: &AttachedTab, to: Point) -> Result<(), Error> {
        self.agent.input.pointer = to;
        // HTML's own drag and drop takes the pointer over, and has events of its own.
        if self.agent.input.drag.is_some() {
            return self.send_drag(tab, "dragOver").await;
        }
        let held = BUTTONS.into_iter().find(|&button| self.agent.input.buttons & bit(button) != 0);
        let button = held.map_or(json!("none"), |button| json!(button));
        self.send_mouse(tab, "mouseMoved", json!({"button": button})).await?;
        if held.is_some() {
            let mut drag = None;
            self.pages.update_tab(&tab.id, |tab| drag = tab.drag.take());
            self.agent.input.drag = drag;
            self.send_drag(tab, "dragEnter").await?;
        }
        Ok(())
    }

    /// Clicks where the pointer is.
    pub async fn click(&self, tab: &AttachedTab, click: Click<'_>) -> Result<(), Error> {
        let Click { button, count, delay, modifiers } = click;
        let held = &self.agent.input;
        let modifiers = modifiers.iter().fold(held.modifiers, |all, one| all | keys::bit(*one));
        for nth in 1..=count {
            let event = |buttons| json!({"button": button, "buttons": buttons, "clickCount": nth, "modifiers": modifiers});
            let press = self.send_mouse(tab, "mousePressed", event(held.buttons | bit(button)));
            let release = async {
                if !delay.is_zero() {
                    sleep(delay).await;
                }
                self.send_mouse(tab, "mouseReleased", event(held.buttons)).await
            };
            // The release does not wait for the press to be answered, which a dialog would hold up.
            tokio::try_join!(biased; press, release)?;
        }
        Ok(())
    }

    pub async fn press_button(&mut self, tab: &AttachedTab, button: Button) -> Result<(), Error> {
        self.call(&tab.session, "Input.setInterceptDrags", json!({"enabled": true})).await?;
        self.agent.input.buttons |= bit(button);
        self.send_mouse(tab, "mousePressed", json!({"button": button, "clickCount": 1})).await
    }

    pub async fn release_button(&mut self, tab: &AttachedTab, button: Button) -> Result<(), Error> {
        self.agent.input.buttons &= !bit(button);
        self.send_drag(tab, "dragOver").await?;
        self.send_drag(tab, "drop").await?;
        self.agent.input.drag = None;
        self.send_mouse(tab, "mouseReleased", json!({"button": button, "clickCount": 1})).await?;
        self.stop_intercepting_drags(tab).await;
        Ok(())
    }

    /// Forgets what is held down, after an action has failed or a person has taken over.
    pub async fn abandon_input(&mut self, tab: &AttachedTab) {
        let pointer = self.agent.input.pointer;
        let abandoned =
            std::mem::replace(&mut self.agent.input, InputState { pointer, ..Default::default() });
        if abandoned.is_holding_button() {
            self.stop_intercepting_drags(tab).await;
        }
    }

    pub async fn wheel(&self, tab: &AttachedTab, at: Point, dx: f64, dy: f64) -> Result<(), Error> {
        let event = json!({"x": at.x, "y": at.y, "deltaX": dx, "deltaY": dy});
        self.send_mouse(tab, "mouseWheel", event).await
    }

    /// Holds the keys down in order for `delay`, and lets them go in reverse.
    pub async fn press(
        &self,
        tab: &AttachedTab,
        chord: &[Key],
        delay: Duration,
    ) -> Result<(), Error> {
        let held = self.agent.input.modifiers;
        let modifiers = self.send_keys(tab, chord.iter(), true, held).await?;
        if !delay.is_zero() {
            sleep(delay).await;
        }
        self.send_keys(tab, chord.iter().rev(), false, modifiers).await.map(drop)
    }

    /// Presses and releases a key or a chord, such as `Control+a`.
    pub async fn tap(&self, tab: &AttachedTab, chord: &str) -> Result<(), Error> {
        self.press(tab, &keys::chord(chord)?, Duration::ZERO).await
    }

    /// Presses or releases keys. Modifiers stay that way for later actions.
    pub async fn set_keys(
        &mut self,
        tab: &AttachedTab,
        chord: &str,
        is_down: bool,
    ) -> Result<(), Error> {
        let chord = keys::chord(chord)?;
        let held = self.agent.input.modifiers;
        self.agent.input.modifiers = self.send_keys(tab, chord.iter(), is_down, held).await?;
        Ok(())
    }

    /// Types over the selection.
    pub async fn write(&self, tab: &AttachedTab, text: &str, slowly: bool) -> Result<(), Error> {
        if !slowly {
            return self.insert_text(tab, text).await;
        }
        for c in text.chars() {
            match c {
                '\n' => self.tap(tab, "Enter").await?,
                ' '..='~' => self.press(tab, &[Key::of_char(c)], Duration::ZERO).await?,
                _ => self.insert_text(tab, &c.to_string()).await?,
            }
        }
        Ok(())
    }

    async fn insert_text(&self, tab: &AttachedTab, text: &str) -> Result<(), Error> {
        self.call(&tab.session, "Input.insertText", json!({"text": text})).await.map(drop)
    }

    /// Returns the modifiers that are held afterwards.
    async fn send_keys(
        &self,
        tab: &AttachedTab,
        keys: impl Iterator<Item = &Key>,
        is_down: bool,
        mut modifiers: u8,
    ) -> Result<u8, Error> {
        for key in keys {
            modifiers = if is_down { modifiers | key.modifier } else { modifiers & !key.modifier };
            self.call(&tab.session, "Input.dispatchKeyEvent", key.event(is_down, modifiers))
                .await?;
        }
        Ok(modifiers)
    }

    /// Sends a mouse event. Its position, buttons and modifiers default to the present ones.
    async fn send_mouse(&self, tab: &AttachedTab, kind: &str, details: Value) -> Result<(), Error> {
        let InputState { pointer, buttons, modifiers, .. } = &self.agent.input;
        let mut event = json!({"type": kind, "x": pointer.x, "y": pointer.y, "buttons": buttons, "modifiers": modifiers});
        for (name, value) in details.as_object().into_iter().flatten() {
            event[name] = value.clone();
        }
        self.call(&tab.session, "Input.dispatchMouseEvent", event).await.map(drop)
    }

    /// Sends an event of the HTML drag, if one is under way.
    async fn send_drag(&self, tab: &AttachedTab, kind: &str) -> Result<(), Error> {
        let InputState { pointer, drag: Some(data), modifiers, .. } = &self.agent.input else {
            return Ok(());
        };
        let event = json!({"type": kind, "x": pointer.x, "y": pointer.y, "data": data, "modifiers": modifiers});
        self.call(&tab.session, "Input.dispatchDragEvent", event).await.map(drop)
    }

    async fn stop_intercepting_drags(&self, tab: &AttachedTab) {
        let params = json!({"enabled": false});
        self.pages.cdp.notify(&tab.session, "Input.setInterceptDrags", params).await;
    }
}

fn bit(button: Button) -> u8 {
    1 << button as u8
}
