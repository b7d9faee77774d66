//! Looks up keys by name, on a US keyboard.

use glovebox_api::page::{Error, Modifier, quote};
use serde_json::{Value, json};

use crate::bounded::shorten;

/// Each key's name, its other names, and its Windows key code.
const NAMED: &[(&str, &[&str], u8)] = &[
    ("Backspace", &[], 8),
    ("Tab", &[], 9),
    ("Enter", &["Return", "KP_Enter"], 13),
    ("Shift", &[], 16),
    ("Control", &["Ctrl", "ControlOrMeta"], 17),
    ("Alt", &["Option"], 18),
    ("CapsLock", &["Caps_Lock"], 20),
    ("Escape", &["Esc"], 27),
    ("PageUp", &["Page_Up", "Prior"], 33),
    ("PageDown", &["Page_Down", "Next"], 34),
    ("End", &[], 35),
    ("Home", &[], 36),
    ("ArrowLeft", &["Left"], 37),
    ("ArrowUp", &["Up"], 38),
    ("ArrowRight", &["Right"], 39),
    ("ArrowDown", &["Down"], 40),
    ("Insert", &[], 45),
    ("Delete", &["Del"], 46),
    ("Meta", &["Cmd", "Command", "Super", "Win"], 91),
    ("ContextMenu", &[], 93),
];

/// The keys that type punctuation: what they type without and with Shift, their name and code.
const PUNCTUATION: &[(&str, &str, u8)] = &[
    ("  ", "Space", 32),
    (";:", "Semicolon", 186),
    ("=+", "Equal", 187),
    (",<", "Comma", 188),
    ("-_", "Minus", 189),
    (".>", "Period", 190),
    ("/?", "Slash", 191),
    ("`~", "Backquote", 192),
    ("[{", "BracketLeft", 219),
    ("\\|", "Backslash", 220),
    ("]}", "BracketRight", 221),
    ("'\"", "Quote", 222),
];

const SHIFTED_DIGITS: &str = ")!@#$%^&*(";
const SHIFT: u8 = 8;
const NUMPAD_0: u8 = 96;

pub struct Key {
    key: String,
    code: String,
    number: u8,
    text: String,
    /// The key's bit among the modifiers, if it is a modifier.
    pub modifier: u8,
}

pub fn bit(modifier: Modifier) -> u8 {
    1 << modifier as u8
}

/// Returns the keys of a chord such as `Control+Shift+a`, or `Control++`.
pub fn chord(text: &str) -> Result<Vec<Key>, Error> {
    let (held, last) = match text.strip_suffix('+') {
        Some(held) if held.is_empty() || held.ends_with('+') => (held.trim_end_matches('+'), "+"),
        _ => text.rsplit_once('+').unwrap_or(("", text)),
    };
    let names: Vec<_> = held.split('+').filter(|name| !name.is_empty()).chain([last]).collect();
    let keys: Option<Vec<_>> = names.iter().map(|name| Key::named(name)).collect();
    keys.filter(|keys| keys.len() <= 8).ok_or_else(|| {
        let text = quote(&shorten(text, 40));
        Error::Invalid(format!(
            "key {text} is not one such as Enter, ArrowDown, F5, a or Control+a; use type for text"
        ))
    })
}

impl Key {
    pub fn of_char(c: char) -> Self {
        let digit = c.to_digit(10).map(|digit| digit as usize).or(SHIFTED_DIGITS.find(c));
        let (code, number) = match (PUNCTUATION.iter().find(|(typed, ..)| typed.contains(c)), digit)
        {
            (Some((_, code, number)), _) => (code.to_string(), *number),
            (_, Some(digit)) => (format!("Digit{digit}"), b'0' + digit as u8),
            _ if c.is_ascii_alphabetic() => {
                (format!("Key{}", c.to_ascii_uppercase()), c.to_ascii_uppercase() as u8)
            }
            _ => (String::new(), 0),
        };
        Self { key: c.into(), code, number, text: c.into(), modifier: 0 }
    }

    fn named(name: &str) -> Option<Self> {
        let is = |other: &str| other.eq_ignore_ascii_case(name);
        let single = |text: &str| text.parse::<char>().ok().filter(|c| !c.is_control());
        let by_code = || {
            name.strip_prefix("Key")
                .or(name.strip_prefix("Digit"))
                .and_then(single)
                .map(|c| c.to_ascii_lowercase())
        };
        let plus = || is("plus").then_some('+');
        let punctuation = || PUNCTUATION.iter().find(|(_, code, _)| is(code))?.0.chars().next();
        if let Some(c) = single(name).or_else(by_code).or_else(punctuation).or_else(plus) {
            return Some(Self::of_char(c));
        }
        let on_keypad = name.strip_prefix("KP_").or(name.strip_prefix("Numpad")).and_then(single);
        if let Some(digit) = on_keypad.filter(char::is_ascii_digit) {
            let number = NUMPAD_0 + (digit as u8 - b'0');
            return Some(Self { code: format!("Numpad{digit}"), number, ..Self::of_char(digit) });
        }
        let function = (1..=12).map(|n| (format!("F{n}"), 111 + n)).find(|(key, _)| is(key));
        let named =
            NAMED.iter().find(|(key, others, _)| is(key) || others.iter().any(|other| is(other)));
        let (key, number) =
            named.map(|(key, _, number)| (key.to_string(), *number)).or(function)?;
        let modifier = ["Alt", "Control", "Meta", "Shift"]
            .iter()
            .position(|one| *one == key)
            .map_or(0, |at| 1 << at);
        let code = if modifier == 0 { key.clone() } else { format!("{key}Left") };
        Some(Self {
            text: if key == "Enter" { "\r" } else { "" }.into(),
            key,
            code,
            number,
            modifier,
        })
    }

    pub fn event(&self, is_down: bool, modifiers: u8) -> Value {
        let shifted = |text: &str| match modifiers & SHIFT != 0 && text.len() == 1 {
            true => text.to_ascii_uppercase(),
            false => text.into(),
        };
        // With Control, Alt or Meta held, a key is a command and types nothing.
        let text =
            if is_down && modifiers & !SHIFT == 0 { shifted(&self.text) } else { String::new() };
        let kind = if !is_down {
            "keyUp"
        } else if text.is_empty() {
            "rawKeyDown"
        } else {
            "keyDown"
        };
        json!({
            "type": kind,
            "key": shifted(&self.key),
            "code": self.code,
            "windowsVirtualKeyCode": self.number,
            "modifiers": modifiers,
            "text": text,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chords_are_read_in_their_usual_spellings() {
        let codes = |text| chord(text).unwrap().into_iter().map(|key| key.code).collect::<Vec<_>>();
        assert_eq!(codes("ctrl+Shift+KeyA"), ["ControlLeft", "ShiftLeft", "KeyA"]);
        assert_eq!(codes("Control++"), ["ControlLeft", "Equal"]);
        assert_eq!([codes("+"), codes("space"), codes("F5")], [["Equal"], ["Space"], ["F5"]]);
        assert!(["", "hello", "Control+", "F13"].iter().all(|text| chord(text).is_err()));
    }
}
