//! Translates the actions of OpenAI's computer tool. Its coordinates are the screenshot's pixels.

use glovebox_api::page::{Action, Button, Error};
use serde::Deserialize;
use serde_json::Value;

use super::{
    DEFAULT_WAIT_S, chord_of, click, drag, holding, mouse_down, mouse_up, move_to,
    needs_confirmation, parse, press, scroll, type_text, wait,
};
use crate::page::Screen;

/// The keys to hold during an action.
type Keys = Option<Vec<String>>;

#[derive(Deserialize)]
struct Call {
    action: Option<ModelAction>,
    actions: Option<Vec<ModelAction>>,
    pending_safety_checks: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum ModelAction {
    Screenshot {},
    Wait {},
    Click { button: ModelButton, x: f64, y: f64, keys: Keys },
    DoubleClick { x: f64, y: f64, keys: Keys },
    Move { x: f64, y: f64, keys: Keys },
    Drag { path: Vec<Pixel>, keys: Keys },
    Scroll { x: f64, y: f64, scroll_x: f64, scroll_y: f64, keys: Keys },
    Keypress { keys: Vec<String> },
    Type { text: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ModelButton {
    Left,
    Right,
    Wheel,
    Back,
    Forward,
}

#[derive(Deserialize)]
struct Pixel {
    x: f64,
    y: f64,
}

pub fn translate(call: Value, screen: &Screen, confirmed: bool) -> Result<Vec<Action>, Error> {
    if call["type"] != "computer_call" {
        return translate_one(parse("openai", call)?, screen);
    }
    let Call { action, actions, pending_safety_checks } = parse("openai", call)?;
    if !confirmed && pending_safety_checks.is_some_and(|checks| !checks.is_empty()) {
        return Err(needs_confirmation());
    }
    let mut translated = Vec::new();
    for action in actions.unwrap_or(action.into_iter().collect()) {
        translated.extend(translate_one(action, screen)?);
    }
    Ok(translated)
}

fn translate_one(action: ModelAction, screen: &Screen) -> Result<Vec<Action>, Error> {
    let at = |x, y| screen.point_at(x, y);
    let with = |keys: Keys, actions| holding(keys.map(|keys| chord_of(&keys)), actions);
    Ok(match action {
        ModelAction::Screenshot {} => Vec::new(),
        ModelAction::Wait {} => vec![wait(DEFAULT_WAIT_S)],
        ModelAction::Click { button, x, y, keys } => {
            let action = match button {
                ModelButton::Left => click(at(x, y), Button::Left, 1),
                ModelButton::Right => click(at(x, y), Button::Right, 1),
                ModelButton::Wheel => click(at(x, y), Button::Middle, 1),
                ModelButton::Back => Action::Back {},
                ModelButton::Forward => Action::Forward {},
            };
            with(keys, vec![action])
        }
        ModelAction::DoubleClick { x, y, keys } => {
            with(keys, vec![click(at(x, y), Button::Left, 2)])
        }
        ModelAction::Move { x, y, keys } => with(keys, vec![move_to(at(x, y))]),
        ModelAction::Drag { path, keys } => {
            let points: Vec<_> = path.iter().map(|pixel| at(pixel.x, pixel.y)).collect();
            let actions = match points[..] {
                [from, to] => vec![drag(from, to)],
                [from, ref between @ .., to] => {
                    let moves = between.iter().copied().map(move_to);
                    [mouse_down(from)].into_iter().chain(moves).chain([mouse_up(to)]).collect()
                }
                _ => return Err(Error::Invalid("openai: a path has at least two points".into())),
            };
            with(keys, actions)
        }
        ModelAction::Scroll { x, y, scroll_x, scroll_y, keys } => {
            with(keys, vec![scroll(Some(at(x, y)), at(scroll_x, scroll_y))])
        }
        ModelAction::Keypress { keys } => vec![press(&chord_of(&keys))],
        ModelAction::Type { text } => vec![type_text(text, false)],
    })
}
