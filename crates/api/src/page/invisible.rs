//! Finds the characters that draw nothing, in which a page can spell words that only a model reads.

use std::borrow::Cow;
use std::fmt::Write;

const NON_JOINER: char = '\u{200c}';
const JOINER: char = '\u{200d}';
const TEXT_STYLE: char = '\u{fe0e}';
const EMOJI_STYLE: char = '\u{fe0f}';
const KEYCAP: char = '\u{20e3}';

/// The flags of England, Scotland and Wales, which are the only emoji that have tag characters.
const FLAGS: [&str; 3] = [
    "🏴\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "🏴\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// Returns whether `c` is one of Unicode's default ignorable code points, or an annotation mark.
pub fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
        | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
        | '\u{e0000}'..='\u{e0fff}')
}

/// Removes the invisible characters that no emoji or script needs, and returns whether it found any.
pub fn remove_invisible(text: &mut String) -> bool {
    let Cow::Owned(visible) = replace(text, |_, _| ()) else { return false };
    *text = visible;
    true
}

/// Escapes the characters of JSON text that [`remove_invisible`] would remove. Data that must stay
/// exact, such as a file's name, then still parses to the same value.
pub fn escape_invisible(json: &str) -> Cow<'_, str> {
    replace(json, |escaped, c| {
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(escaped, "\\u{unit:04x}");
        }
    })
}

fn replace(text: &str, write_instead: impl Fn(&mut String, char)) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut replaced = String::new();
    let mut copied = 0;
    let mut flag_end = 0;
    for (at, c) in text.char_indices().filter(|(_, c)| !c.is_ascii()) {
        if c == '🏴' {
            let flag = FLAGS.iter().find(|&flag| text[at..].starts_with(flag));
            flag_end = at + flag.map_or(0, |flag| flag.len());
        }
        let end = at + c.len_utf8();
        if is_invisible(c) && at >= flag_end && !is_needed(&text[copied..at], c, &text[end..]) {
            replaced.push_str(&text[copied..at]);
            write_instead(&mut replaced, c);
            copied = end;
        }
    }
    if copied == 0 { text.into() } else { (replaced + &text[copied..]).into() }
}

/// Returns whether an invisible character changes how its neighbours are drawn. `before` begins
/// after the last character that was not needed, so the rest of a run is never needed.
fn is_needed(before: &str, c: char, after: &str) -> bool {
    let mut earlier = before.chars().rev();
    let Some(previous) = earlier.next() else { return false };
    let next = after.chars().next().unwrap_or(' ');
    if c == JOINER && is_pictograph(next) {
        let base = if previous == EMOJI_STYLE { earlier.next() } else { Some(previous) };
        return base.is_some_and(is_pictograph);
    }
    match c {
        // A Persian suffix may follow a Latin word.
        JOINER | NON_JOINER if !is_invisible(previous) => {
            has_joiners(previous) || has_joiners(next)
        }
        TEXT_STYLE | EMOJI_STYLE => {
            is_pictograph(previous) || (previous.is_ascii() && next == KEYCAP)
        }
        '\u{180b}'..='\u{180f}' => matches!(previous, '\u{1820}'..='\u{18aa}'),
        // These are the selectors that are registered for the forms of ideographs, as in names.
        '\u{fe00}'..='\u{fe02}' | '\u{e0100}'..='\u{e011f}' => is_ideograph(previous),
        _ => false,
    }
}

/// Returns whether `c` is in a block that has emoji.
fn is_pictograph(c: char) -> bool {
    matches!(c,
        '©' | '®' | '‼' | '⁉' | '™' | 'ℹ' | '〰' | '〽' | '㊗' | '㊙' | '⤴' | '⤵'
        | '\u{2190}'..='\u{21ff}' | '\u{2300}'..='\u{27bf}' | '\u{2b00}'..='\u{2bff}'
        | '\u{1f000}'..='\u{1faff}')
}

/// Returns whether `c` is in a script that spells with joiners: Arabic and the other cursive
/// scripts, or one of South or Southeast Asia.
fn has_joiners(c: char) -> bool {
    let is_in_script = matches!(c,
        '\u{600}'..='\u{dff}' | '\u{f00}'..='\u{109f}' | '\u{1780}'..='\u{18af}'
        | '\u{1a00}'..='\u{1c4f}' | '\u{a800}'..='\u{abff}' | '\u{fb50}'..='\u{fdff}'
        | '\u{fe70}'..='\u{fefc}' | '\u{11000}'..='\u{11fff}' | '\u{1e900}'..='\u{1e95f}');
    is_in_script && !is_invisible(c)
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}
