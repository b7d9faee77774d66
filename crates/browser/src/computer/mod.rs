//! Translates the actions of computer-use models into ordinary steps. It does no I/O.

mod anthropic;
mod gemini;
mod openai;

use glovebox_api::computer::ComputerRequest;
use glovebox_api::page::{Action, Bounds, Button, Error, Step};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::page::{Point, Screen};

/// How long a model's wait lasts if it names no time.
const DEFAULT_WAIT_S: f64 = 1.0;

/// A model gets a screenshot, and has no use for a long list of changes.
const CHANGES_TOKENS: u32 = 500;

/// What to do for one request of a model.
#[derive(Default)]
pub struct Translation {
    /// The steps, which may be none.
    pub steps: Vec<Step>,
    /// The part of the viewport to enlarge, if the model wants that instead of the whole.
    pub zoom: Option<Bounds>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Direction {
    Up,
    Down,
    Left,
    Right,
}

/// Translates a request, whose coordinates refer to a screenshot of `screen`.
pub fn translate(request: ComputerRequest, screen: &Screen) -> Result<Translation, Error> {
    let ComputerRequest { anthropic, openai, gemini, confirmed } = request;
    let mut zoom = None;
    let mut actions = match (anthropic, openai, gemini) {
        (None, None, None) => Vec::new(),
        (Some(block), None, None) => anthropic::translate(block, screen, &mut zoom)?,
        (None, Some(call), None) => openai::translate(call, screen, confirmed)?,
        (None, None, Some(call)) => gemini::translate(call, screen, confirmed)?,
        _ => return Err(Error::Invalid("give only one of anthropic, openai and gemini".into())),
    };
    // No screenshot shows a dialog, so a model answers it as a person would with the keyboard.
    if screen.has_dialog
        && let [Action::Press { key, .. }] = &actions[..]
        && let Some(accept) = answers_dialog(key)
    {
        actions = vec![Action::Dialog { accept, text: None }];
    }
    let step = |action| Step { action, timeout_ms: None, max_tokens: Some(CHANGES_TOKENS) };
    Ok(Translation { steps: actions.into_iter().map(step).collect(), zoom })
}

fn answers_dialog(key: &str) -> Option<bool> {
    match key.to_ascii_lowercase().as_str() {
        "enter" | "return" => Some(true),
        "escape" | "esc" => Some(false),
        _ => None,
    }
}

fn parse<T: DeserializeOwned>(provider: &str, action: Value) -> Result<T, Error> {
    serde_json::from_value(action)
        .map_err(|error| Error::Invalid(format!("{provider}: {:.500}", error.to_string())))
}

fn needs_confirmation() -> Error {
    let advice = "the provider asks that the user confirm this action; ask, and then set confirmed";
    Error::Invalid(advice.into())
}

fn click(at: Point, button: Button, count: u8) -> Action {
    Action::Click {
        r#ref: None,
        x: Some(at.x),
        y: Some(at.y),
        button,
        double: false,
        count: Some(count),
        delay_ms: None,
        modifiers: Vec::new(),
    }
}

fn move_to(at: Point) -> Action {
    Action::Hover { r#ref: None, x: Some(at.x), y: Some(at.y) }
}

fn mouse_down(at: Point) -> Action {
    Action::MouseDown { r#ref: None, x: Some(at.x), y: Some(at.y), button: Button::Left }
}

fn mouse_up(at: Point) -> Action {
    Action::MouseUp { r#ref: None, x: Some(at.x), y: Some(at.y), button: Button::Left }
}

fn drag(from: Point, to: Point) -> Action {
    Action::Drag {
        r#ref: None,
        x: Some(from.x),
        y: Some(from.y),
        to_ref: None,
        dx: Some(to.x - from.x),
        dy: Some(to.y - from.y),
        delay_ms: None,
    }
}

fn scroll(at: Option<Point>, by: Point) -> Action {
    let x = at.map(|at| at.x);
    let y = at.map(|at| at.y);
    Action::Scroll { r#ref: None, x, y, dx: Some(by.x), dy: Some(by.y) }
}

fn press(key: &str) -> Action {
    Action::Press { key: key.into(), r#ref: None, count: None, delay_ms: None }
}

fn type_text(text: String, submit: bool) -> Action {
    Action::Type { r#ref: None, text, slowly: false, submit }
}

fn wait(seconds: f64) -> Action {
    Action::Wait { time_ms: Some(milliseconds(seconds)), text: None, text_gone: None, url: None }
}

fn milliseconds(seconds: f64) -> u32 {
    (seconds * 1000.0) as u32
}

/// Holds a chord, such as `ctrl+shift`, during some actions.
fn holding(chord: Option<String>, actions: Vec<Action>) -> Vec<Action> {
    let Some(key) = chord.filter(|chord| !chord.is_empty()) else { return actions };
    let down = Action::KeyDown { key: key.clone() };
    [down].into_iter().chain(actions).chain([Action::KeyUp { key }]).collect()
}

/// Joins keys into a chord. Models write letters in capitals without meaning Shift.
fn chord_of(keys: &[String]) -> String {
    keys.join("+").to_lowercase()
}

impl Direction {
    /// Returns a distance in this direction, given how far that is across and down.
    fn times(self, distance: Point) -> Point {
        match self {
            Self::Up => Point { x: 0.0, y: -distance.y },
            Self::Down => Point { x: 0.0, y: distance.y },
            Self::Left => Point { x: -distance.x, y: 0.0 },
            Self::Right => Point { x: distance.x, y: 0.0 },
        }
    }
}

impl Screen {
    /// Returns the point of the viewport that a pixel of the screenshot shows.
    fn point_at(&self, x: f64, y: f64) -> Point {
        Point { x: x / self.scale, y: y / self.scale }
    }
}
