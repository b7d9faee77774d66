//! Translates Gemini's computer-use functions. Its coordinates are thousandths of the screen.

use glovebox_api::page::{Action, Button, Error};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    DEFAULT_WAIT_S, Direction, chord_of, click, drag, mouse_down, mouse_up, move_to,
    needs_confirmation, parse, press, scroll, type_text, wait,
};
use crate::page::{Point, Screen};

/// How far a scroll without a magnitude goes, in thousandths of the screen.
const DEFAULT_MAGNITUDE: f64 = 800.0;

/// The model expects `search` to open this page.
const SEARCH_ENGINE: &str = "https://www.google.com/";

#[derive(Deserialize)]
struct FunctionCall {
    name: String,
    args: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(tag = "name", content = "args", rename_all = "snake_case", deny_unknown_fields)]
enum Function {
    #[serde(alias = "open_web_browser")]
    TakeScreenshot {},
    Wait {
        seconds: Option<f64>,
    },
    #[serde(rename = "wait_5_seconds")]
    WaitFiveSeconds {},
    Navigate {
        url: String,
    },
    Search {},
    GoBack {},
    GoForward {},
    #[serde(alias = "click_at")]
    Click(Place),
    DoubleClick(Place),
    TripleClick(Place),
    MiddleClick(Place),
    RightClick(Place),
    MouseDown(Place),
    MouseUp(Place),
    #[serde(alias = "hover_at")]
    Move(Place),
    DragAndDrop {
        x: f64,
        y: f64,
        destination_x: f64,
        destination_y: f64,
    },
    #[serde(alias = "scroll_at")]
    Scroll {
        x: f64,
        y: f64,
        direction: Direction,
        magnitude: Option<f64>,
        magnitude_in_pixels: Option<f64>,
    },
    ScrollDocument {
        direction: Direction,
    },
    Type {
        text: String,
        press_enter: Option<bool>,
    },
    TypeTextAt {
        x: f64,
        y: f64,
        text: String,
        press_enter: Option<bool>,
        clear_before_typing: Option<bool>,
    },
    KeyCombination {
        keys: String,
    },
    Hotkey {
        keys: Vec<String>,
    },
    PressKey {
        key: String,
    },
    KeyDown {
        key: String,
    },
    KeyUp {
        key: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Place {
    x: f64,
    y: f64,
}

pub fn translate(call: Value, screen: &Screen, confirmed: bool) -> Result<Vec<Action>, Error> {
    let FunctionCall { name, args } = parse("gemini", call)?;
    let mut args = args.unwrap_or_default();
    // The intent only describes the action.
    args.remove("intent");
    let decision = args.remove("safety_decision").unwrap_or_default();
    if decision["decision"] == "require_confirmation" && !confirmed {
        return Err(needs_confirmation());
    }

    let at =
        |x: f64, y: f64| Point { x: x * screen.size.x / 1000.0, y: y * screen.size.y / 1000.0 };
    let clicks = |Place { x, y }, button, count| vec![click(at(x, y), button, count)];
    Ok(match parse("gemini", json!({"name": name, "args": args}))? {
        Function::TakeScreenshot {} => Vec::new(),
        Function::Wait { seconds } => vec![wait(seconds.unwrap_or(DEFAULT_WAIT_S))],
        Function::WaitFiveSeconds {} => vec![wait(5.0)],
        Function::Navigate { url } => vec![Action::Navigate { url }],
        Function::Search {} => vec![Action::Navigate { url: SEARCH_ENGINE.into() }],
        Function::GoBack {} => vec![Action::Back {}],
        Function::GoForward {} => vec![Action::Forward {}],
        Function::Click(place) => clicks(place, Button::Left, 1),
        Function::DoubleClick(place) => clicks(place, Button::Left, 2),
        Function::TripleClick(place) => clicks(place, Button::Left, 3),
        Function::MiddleClick(place) => clicks(place, Button::Middle, 1),
        Function::RightClick(place) => clicks(place, Button::Right, 1),
        Function::MouseDown(Place { x, y }) => vec![mouse_down(at(x, y))],
        Function::MouseUp(Place { x, y }) => vec![mouse_up(at(x, y))],
        Function::Move(Place { x, y }) => vec![move_to(at(x, y))],
        Function::DragAndDrop { x, y, destination_x, destination_y } => {
            vec![drag(at(x, y), at(destination_x, destination_y))]
        }
        Function::Scroll { x, y, direction, magnitude, magnitude_in_pixels } => {
            let magnitude = magnitude.unwrap_or(DEFAULT_MAGNITUDE);
            let in_pixels = magnitude_in_pixels.map(|pixels| screen.point_at(pixels, pixels));
            let distance = in_pixels.unwrap_or(at(magnitude, magnitude));
            vec![scroll(Some(at(x, y)), direction.times(distance))]
        }
        Function::ScrollDocument { direction } => {
            vec![scroll(None, direction.times(at(DEFAULT_MAGNITUDE, DEFAULT_MAGNITUDE)))]
        }
        Function::Type { text, press_enter } => vec![type_text(text, press_enter == Some(true))],
        Function::TypeTextAt { x, y, text, press_enter, clear_before_typing } => {
            let mut actions = clicks(Place { x, y }, Button::Left, 1);
            if clear_before_typing != Some(false) {
                actions.extend([press("Control+a"), press("Delete")]);
            }
            actions.push(type_text(text, press_enter == Some(true)));
            actions
        }
        Function::KeyCombination { keys } => vec![press(&chord_of(&[keys]))],
        Function::Hotkey { keys } => vec![press(&chord_of(&keys))],
        Function::PressKey { key } => vec![press(&key)],
        Function::KeyDown { key } => vec![Action::KeyDown { key }],
        Function::KeyUp { key } => vec![Action::KeyUp { key }],
    })
}
