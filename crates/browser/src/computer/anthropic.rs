//! Translates the actions of Anthropic's computer tool. Its coordinates are the screenshot's pixels.

use glovebox_api::page::{Action, Bounds, Button, Error};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Direction, click, drag, holding, milliseconds, mouse_down, mouse_up, move_to, parse, scroll,
    type_text, wait,
};
use crate::page::{Point, Screen};

/// How far one notch of a mouse wheel scrolls, in CSS pixels.
const NOTCH: Point = Point { x: 100.0, y: 100.0 };

type Coordinate = [f64; 2];

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
enum Input {
    Screenshot {},
    CursorPosition {},
    Zoom {
        region: [f64; 4],
    },
    Wait {
        duration: f64,
    },
    Key {
        text: String,
        repeat: Option<u8>,
    },
    HoldKey {
        text: String,
        duration: f64,
    },
    Type {
        text: String,
    },
    MouseMove {
        coordinate: Coordinate,
    },
    LeftMouseDown {
        coordinate: Option<Coordinate>,
    },
    LeftMouseUp {
        coordinate: Option<Coordinate>,
    },
    LeftClick(Click),
    RightClick(Click),
    MiddleClick(Click),
    DoubleClick(Click),
    TripleClick(Click),
    LeftClickDrag {
        start_coordinate: Option<Coordinate>,
        coordinate: Coordinate,
        text: Option<String>,
    },
    Scroll {
        coordinate: Option<Coordinate>,
        scroll_direction: Direction,
        scroll_amount: f64,
        text: Option<String>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Click {
    coordinate: Option<Coordinate>,
    /// The keys to hold meanwhile.
    #[serde(alias = "key")]
    text: Option<String>,
}

pub fn translate(
    block: Value,
    screen: &Screen,
    zoom: &mut Option<Bounds>,
) -> Result<Vec<Action>, Error> {
    let at =
        |pixel: Option<Coordinate>| pixel.map_or(screen.pointer, |[x, y]| screen.point_at(x, y));
    let clicks = |Click { coordinate, text }, button, count| {
        holding(text, vec![click(at(coordinate), button, count)])
    };
    Ok(match parse("anthropic", input_of(block))? {
        Input::Screenshot {} | Input::CursorPosition {} => Vec::new(),
        Input::Zoom { region: [left, top, right, bottom] } => {
            let Point { x, y } = screen.point_at(left, top);
            let end = screen.point_at(right, bottom);
            let width = end.x.min(screen.size.x) - x;
            let height = end.y.min(screen.size.y) - y;
            if x < 0.0 || y < 0.0 || width < 1.0 || height < 1.0 {
                return Err(Error::Invalid(
                    "anthropic: region must be a part of the screen".into(),
                ));
            }
            *zoom = Some(Bounds { x, y, width, height });
            Vec::new()
        }
        Input::Wait { duration } => vec![wait(duration)],
        Input::Key { text, repeat } => {
            vec![Action::Press { key: text, r#ref: None, count: repeat, delay_ms: None }]
        }
        Input::HoldKey { text, duration } => {
            let delay_ms = Some(milliseconds(duration));
            vec![Action::Press { key: text, r#ref: None, count: None, delay_ms }]
        }
        Input::Type { text } => vec![type_text(text, false)],
        Input::MouseMove { coordinate } => vec![move_to(at(Some(coordinate)))],
        Input::LeftMouseDown { coordinate } => vec![mouse_down(at(coordinate))],
        Input::LeftMouseUp { coordinate } => vec![mouse_up(at(coordinate))],
        Input::LeftClick(input) => clicks(input, Button::Left, 1),
        Input::RightClick(input) => clicks(input, Button::Right, 1),
        Input::MiddleClick(input) => clicks(input, Button::Middle, 1),
        Input::DoubleClick(input) => clicks(input, Button::Left, 2),
        Input::TripleClick(input) => clicks(input, Button::Left, 3),
        Input::LeftClickDrag { start_coordinate, coordinate, text } => {
            holding(text, vec![drag(at(start_coordinate), at(Some(coordinate)))])
        }
        Input::Scroll { coordinate, scroll_direction, scroll_amount, text } => {
            let distance = Point { x: NOTCH.x * scroll_amount, y: NOTCH.y * scroll_amount };
            holding(text, vec![scroll(Some(at(coordinate)), scroll_direction.times(distance))])
        }
    })
}

/// The single `computer` tool names its action in its input. The toolset has a tool for each action.
fn input_of(mut block: Value) -> Value {
    let Some(Value::Object(mut input)) = block.get_mut("input").map(Value::take) else {
        return block;
    };
    input.entry("action").or_insert(block["name"].take());
    input.into()
}
