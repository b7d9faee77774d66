//! Refuses the arguments that an action could not honour, before any action of a list has begun.

use glovebox_api::page::{Action, Error, TabAction};

use crate::page::{check_range, keys};

const MAX_CLICKS: u8 = 10;
const MAX_PRESSES: u8 = 100;
const MAX_DELAY_MS: u32 = 30_000;

pub fn check(action: &Action) -> Result<(), Error> {
    let invalid = |problem: &str| Err(Error::Invalid(problem.into()));
    match action {
        Action::Click { double: true, count: Some(count), .. } if *count != 2 => {
            invalid("give either double or count")
        }
        Action::Click { count, delay_ms, .. } => {
            check_range("count", count.unwrap_or(1), 1, MAX_CLICKS)?;
            check_range("delay_ms", delay_ms.unwrap_or(0), 0, MAX_DELAY_MS).map(drop)
        }
        Action::Press { key, count, delay_ms, .. } => {
            keys::chord(key)?;
            check_range("count", count.unwrap_or(1), 1, MAX_PRESSES)?;
            check_range("delay_ms", delay_ms.unwrap_or(0), 0, MAX_DELAY_MS).map(drop)
        }
        Action::KeyDown { key } | Action::KeyUp { key } => keys::chord(key).map(drop),
        Action::Drag { delay_ms, .. } => {
            check_range("delay_ms", delay_ms.unwrap_or(0), 0, MAX_DELAY_MS).map(drop)
        }
        Action::Tabs { action, url: Some(_), .. } if !matches!(action, TabAction::New) => {
            invalid("url is only for a new tab; to load it in another, select that and navigate")
        }
        Action::Tabs { action: TabAction::List | TabAction::New, index: Some(_), .. } => {
            invalid("index is only for selecting or closing a tab")
        }
        _ => Ok(()),
    }
}
