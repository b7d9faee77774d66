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

impl PagesGuard<'_> {
    /// Moves the pointer. `held` has a bit for each button that is down.
    pub async fn move_pointer(&self, tab: &AttachedTab, to: Point, held: u8) -> Result<(), Error> {
        let button = if held == 0 { "none" } else { "left" };
        self.mouse(tab, "mouseMoved", to, json!({"button": button, "buttons": held})).await
    }

    pub async fn click(&self, tab: &AttachedTab, at: Point, click: Click<'_>) -> Result<(), Error> {
        let Click { button, count, delay, modifiers } = click;
        let modifiers = modifiers.iter().fold(0, |all, one| all | keys::bit(*one));
        let held = [1, 2, 4][button as usize];
        for nth in 1..=count {
            let event = |held| json!({"button": button, "buttons": held, "clickCount": nth, "modifiers": modifiers});
            let release = async {
                if !delay.is_zero() {
                    sleep(delay).await;
                }
                self.mouse(tab, "mouseReleased", at, event(0)).await
            };
            // The release does not wait for the press to be answered, which a dialog would hold up.
            tokio::try_join!(biased; self.mouse(tab, "mousePressed", at, event(held)), release)?;
        }
        Ok(())
    }

    pub async fn wheel(&self, tab: &AttachedTab, at: Point, dx: f64, dy: f64) -> Result<(), Error> {
        self.mouse(tab, "mouseWheel", at, json!({"deltaX": dx, "deltaY": dy})).await
    }

    /// Presses the button and moves a little, which is what makes a page show where to drop.
    pub async fn begin_drag(&self, tab: &AttachedTab, from: Point) -> Result<(), Error> {
        self.call(&tab.session, "Input.setInterceptDrags", json!({"enabled": true})).await?;
        self.mouse(
            tab,
            "mousePressed",
            from,
            json!({"button": "left", "buttons": 1, "clickCount": 1}),
        )
        .await?;
        self.move_pointer(tab, Point { x: from.x + 5.0, ..from }, 1).await
    }

    pub async fn end_drag(&self, tab: &AttachedTab, from: Point, to: Point) -> Result<(), Error> {
        let mut data = None;
        for step in 1..=DRAG_STEPS {
            let share = f64::from(step) / f64::from(DRAG_STEPS);
            let along =
                Point { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
            self.move_pointer(tab, along, 1).await?;
            self.pages
                .state
                .send_modify(|state| data = state.tab_mut(&tab.id).and_then(|tab| tab.drag.take()));
            if data.is_some() {
                break;
            }
        }
        // HTML's own drag and drop takes the pointer over, and has events of its own.
        for kind in ["dragEnter", "dragOver", "drop"].iter().filter(|_| data.is_some()) {
            let event = json!({"type": kind, "x": to.x, "y": to.y, "data": data});
            self.call(&tab.session, "Input.dispatchDragEvent", event).await?;
        }
        self.mouse(
            tab,
            "mouseReleased",
            to,
            json!({"button": "left", "buttons": 0, "clickCount": 1}),
        )
        .await?;
        self.call(&tab.session, "Input.setInterceptDrags", json!({"enabled": false}))
            .await
            .map(drop)
    }

    /// Holds the keys down in order, and lets them go in reverse.
    pub async fn press(&self, tab: &AttachedTab, chord: &[Key]) -> Result<(), Error> {
        let mut modifiers = 0;
        let mut events = Vec::new();
        for key in chord {
            modifiers |= key.modifier;
            events.push(key.event(true, modifiers));
        }
        for key in chord.iter().rev() {
            modifiers &= !key.modifier;
            events.push(key.event(false, modifiers));
        }
        for event in events {
            self.call(&tab.session, "Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }

    /// Types over the selection.
    pub async fn write(&self, tab: &AttachedTab, text: &str, slowly: bool) -> Result<(), Error> {
        if text.is_empty() {
            return self.press(tab, &keys::chord("Delete")?).await;
        }
        if !slowly {
            return self
                .call(&tab.session, "Input.insertText", json!({"text": text}))
                .await
                .map(drop);
        }
        for c in text.chars() {
            match c {
                '\n' => self.press(tab, &keys::chord("Enter")?).await?,
                ' '..='~' => self.press(tab, &[Key::of_char(c)]).await?,
                _ => drop(self.call(&tab.session, "Input.insertText", json!({"text": c})).await?),
            }
        }
        Ok(())
    }

    async fn mouse(
        &self,
        tab: &AttachedTab,
        kind: &str,
        at: Point,
        mut event: Value,
    ) -> Result<(), Error> {
        event["type"] = kind.into();
        event["x"] = at.x.into();
        event["y"] = at.y.into();
        self.call(&tab.session, "Input.dispatchMouseEvent", event).await.map(drop)
    }
}
