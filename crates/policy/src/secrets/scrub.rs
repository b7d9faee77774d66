//! Puts placeholders back wherever values show, in the spellings that a site would echo them in.

use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use zeroize::Zeroizing;

use super::fragments::{self, Fragments};
use super::{Secret, placeholder};

/// A shorter spelling would be found all over ordinary pages.
const MIN_SPELLING: usize = 6;
const MIN_BASE64: usize = 10;

/// A [blanking](Scrubber::blanking) scrubber looks for no more bytes than this in all.
const MAX_BLANKED_BYTES: usize = 512 << 10;

/// Finds the values of some secrets.
pub struct Scrubber {
    finder: AhoCorasick,
    /// This finder is built when first needed, since the proxy never needs it.
    fragments: OnceLock<Option<Fragments>>,
    /// Each spelling, and its placeholder.
    spellings: Vec<(Zeroizing<String>, String)>,
}

impl Scrubber {
    /// Builds a scrubber, or returns `None` if no value is long enough to look for.
    pub fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a Secret)>) -> Option<Self> {
        let mut spellings = Vec::new();
        for (name, secret) in secrets {
            let all = spell(secret.expose()).into_iter().map(Zeroizing::new);
            spellings.extend(all.map(|spelling| (spelling, placeholder(name))));
        }
        Self::of_spellings(spellings)
    }

    /// Builds a scrubber that puts a star in place of each byte, so that a text keeps its length.
    pub fn blanking(values: &[Zeroizing<String>]) -> Option<Self> {
        // The values themselves come first, so that the limit drops only other spellings.
        let spelled = values.iter().flat_map(|value| spell(value)).map(Zeroizing::new);
        let mut bytes = 0;
        let within_limit = values.iter().cloned().chain(spelled).take_while(|spelling| {
            bytes += spelling.len();
            bytes <= MAX_BLANKED_BYTES
        });
        let with_stars = within_limit.map(|spelling| {
            let stars = "*".repeat(spelling.len());
            (spelling, stars)
        });
        Self::of_spellings(with_stars.collect())
    }

    fn of_spellings(spellings: Vec<(Zeroizing<String>, String)>) -> Option<Self> {
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            // The time to build a DFA grows with the square of a repetitive value's length.
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(spellings.iter().map(|(spelling, _)| spelling.as_bytes()))
            .ok()?;
        (!spellings.is_empty()).then_some(Self { finder, fragments: OnceLock::new(), spellings })
    }

    /// Returns whether every text is as long after scrubbing as before.
    pub fn keeps_length(&self) -> bool {
        self.spellings.iter().all(|(spelling, placeholder)| spelling.len() == placeholder.len())
    }

    /// Returns `text` without the values, or `None` if it has none.
    pub fn scrub(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.finder.is_match(text).then(|| self.scrub_remainder(text))
    }

    /// Returns `text` without the values, and without what is left of one that an ellipsis has cut.
    pub fn scrub_truncated(&self, text: &str) -> Option<String> {
        let without_whole =
            self.scrub(text.as_bytes()).map(|clean| String::from_utf8_lossy(&clean).into_owned());
        let text = without_whole.as_deref().unwrap_or(text);
        if !fragments::has_ellipsis(text) {
            return without_whole;
        }
        let fragments = self.fragments.get_or_init(|| Fragments::new(&self.spellings));
        fragments.as_ref().and_then(|found| found.replace(text, &self.spellings)).or(without_whole)
    }

    /// Takes from the front of `held` all that is safe to pass on, and leaves only an end that may
    /// be the start of a value. At the end of a stream, give that to
    /// [`scrub_remainder`](Self::scrub_remainder).
    pub fn scrub_chunk(&self, held: &mut Vec<u8>) -> Vec<u8> {
        let tail = held.len().saturating_sub(self.finder.max_pattern_len());
        let may_go_on = |&at: &usize| {
            let is_longer = |whole: &[u8]| whole.len() > held.len() - at;
            let mut spellings = self.spellings.iter().map(|(spelling, _)| spelling.as_bytes());
            spellings.any(|whole| is_longer(whole) && whole.starts_with(&held[at..]))
        };
        let open_from =
            |at: usize| (at.max(tail)..held.len()).find(may_go_on).unwrap_or(held.len());
        let mut clean = Vec::with_capacity(held.len());
        let mut copied = 0;
        let mut safe = open_from(0);
        for found in self.finder.find_iter(held.as_slice()) {
            // A value that is found in the open end may be only a piece of a longer one.
            if found.start() >= safe {
                break;
            }
            clean.extend(&held[copied..found.start()]);
            clean.extend(self.spellings[found.pattern().as_usize()].1.as_bytes());
            copied = found.end();
            if copied > safe {
                safe = open_from(copied);
            }
        }
        clean.extend(&held[copied..safe]);
        held.drain(..safe);
        clean
    }

    /// Returns `text` without the values, when nothing more will follow it.
    pub fn scrub_remainder(&self, text: &[u8]) -> Vec<u8> {
        let mut clean = Vec::with_capacity(text.len());
        self.finder.replace_all_with_bytes(text, &mut clean, |found, _, clean| {
            clean.extend(self.spellings[found.pattern().as_usize()].1.as_bytes());
            true
        });
        clean
    }
}

fn spell(value: &str) -> Vec<String> {
    if value.len() < MIN_SPELLING {
        return Vec::new();
    }
    let mut all: Vec<_> = in_urls(value).chain(in_json(value)).chain(in_html(value)).collect();
    all.push(value.into());
    // A page shows a run of white space as one space.
    let as_shown = value.split_whitespace().collect::<Vec<_>>().join(" ");
    if as_shown.len() >= MIN_SPELLING {
        all.extend(in_json(&as_shown));
    }
    all.extend(in_cells(value).flat_map(|text| in_json(&text).collect::<Vec<_>>()));
    // In base64, whatever comes before the value shifts it by up to two bytes, and blurs the digits
    // at its ends.
    for (shift, blurred) in [(0, 0), (1, 2), (2, 3)] {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..shift], value.as_bytes()].concat());
        let core = &encoded[blurred..(shift + value.len()) * 4 / 3];
        all.extend((core.len() >= MIN_BASE64).then(|| core.into()));
    }
    all.sort();
    all.dedup();
    all
}

/// Returns the value's spellings in URLs. Each encoder leaves a different set of characters
/// unescaped.
fn in_urls(value: &str) -> impl Iterator<Item = String> {
    let sets =
        ["", "*", "~", "~/", "~!'()*", "~!()*", "~!'()*#$&+,/:;=?@", "~!()*$%&+,/:;=?@[\\]^`{|}"];
    let styles = [("+", true), ("%20", true), ("+", false), ("%20", false)];
    sets.into_iter().flat_map(move |kept| {
        styles.map(|(space, is_upper)| {
            let encode = |byte: u8| match char::from(byte) {
                ' ' => space.into(),
                c if c.is_ascii_alphanumeric() || "-._".contains(c) || kept.contains(c) => {
                    c.to_string()
                }
                _ if is_upper => format!("%{byte:02X}"),
                _ => format!("%{byte:02x}"),
            };
            value.bytes().map(encode).collect()
        })
    })
}

/// Returns the value's spellings in JSON, as JavaScript, Python, PHP, Go, Gson and .NET write it.
fn in_json(value: &str) -> impl Iterator<Item = String> {
    let styles = [
        ("", false, false),
        ("", true, false),
        ("<>&", false, false),
        ("<>&'=", false, false),
        ("<>&'+`\"", true, true),
    ];
    styles.into_iter().flat_map(|(escaped, is_ascii, is_upper)| {
        let unit =
            |unit: &u16| if is_upper { format!("\\u{unit:04X}") } else { format!("\\u{unit:04x}") };
        let encode = |c: char| match escaped.contains(c) || (is_ascii && !c.is_ascii()) {
            true => c.encode_utf16(&mut [0; 2]).iter().map(unit).collect(),
            false => {
                let quoted = serde_json::Value::from(c.to_string()).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            }
        };
        let json: String = value.chars().map(encode).collect();
        [json.replace('/', "\\/"), json]
    })
}

/// A snapshot's cells and options break a bar that stands alone. At an end, that depends on the page.
fn in_cells(value: &str) -> impl Iterator<Item = String> {
    let last = value.split(' ').count() - 1;
    [(false, false), (false, true), (true, false), (true, true)].into_iter().map(move |glued| {
        let is_glued = |index| (index == 0 && glued.0) || (index == last && glued.1);
        let word = |(index, word)| if word == "|" && !is_glued(index) { "¦" } else { word };
        value.split(' ').enumerate().map(word).collect::<Vec<_>>().join(" ")
    })
}

fn in_html(value: &str) -> impl Iterator<Item = String> {
    let text = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let quoted = ["\"", "&quot;", "&#34;"].map(|quote| text.replace('"', quote));
    quoted.into_iter().flat_map(|text| {
        ["'", "&#39;", "&#039;", "&#x27;", "&apos;"].map(|mark| text.replace('\'', mark))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn scrubber(value: &str) -> Option<Scrubber> {
        Scrubber::new([("s", &Secret::new(value.into()).unwrap())])
    }

    #[test]
    fn usual_spellings_are_found_and_a_short_value_is_left_alone() {
        let value = "p&ss \"wörd\"/1";
        let basic = ["", "u:", "us:", "usr:"]
            .map(|user| BASE64_STANDARD_NO_PAD.encode([user, value].concat()));
        let others = [
            value,
            "p%26ss+%22w%C3%B6rd%22%2F1",
            r#"p&ss \"w\u00f6rd\"/1"#,
            "p&amp;ss &quot;wörd&quot;/1",
        ];
        for text in others.into_iter().chain(basic.iter().map(String::as_str)) {
            let clean = scrubber(value).unwrap().scrub(text.as_bytes()).expect(text);
            assert!(String::from_utf8(clean).unwrap().contains("{{secret:s}}"), "{text}");
        }
        for text in
            ["P%40s'%26w!", "P%40s%27%26w%21", "P%40s%27%26w!", r"P@s'\u0026w!", "P@s&#039;&amp;w!"]
        {
            let is_known = scrubber("P@s'&w!").unwrap().scrub(text.as_bytes()).is_some();
            assert!(is_known, "{text}");
        }
        for text in [r#"¦ \"a\" ¦ b ¦"#, r#"| \"a\" ¦ b ¦"#] {
            assert!(scrubber(r#"| "a" | b |"#).unwrap().scrub(text.as_bytes()).is_some(), "{text}");
        }
        assert!(scrubber("1234").is_none());
    }

    #[test]
    fn what_an_ellipsis_leaves_of_a_value_is_replaced() {
        let scrubber = scrubber("sk-live-ünï-0123456789").unwrap();
        for (text, clean) in [
            ("near sk-live-ün…", Some("near {{secret:s}}…")),
            ("a sk-live... b", Some("a {{secret:s}}... b")),
            ("sk-live-…3456789!", Some("{{secret:s}}…{{secret:s}}!")),
            ("sk-live-ünï-0123456789 and sk-liv…", Some("{{secret:s}} and {{secret:s}}…")),
            ("sk-live-other…", None),
            ("Loading…", None),
        ] {
            assert_eq!(scrubber.scrub_truncated(text).as_deref(), clean, "{text}");
        }
    }

    #[test]
    fn nothing_is_held_back_that_cannot_begin_a_value() {
        let mut held = b"data: tick\n\n".to_vec();
        assert_eq!(scrubber("hunter22").unwrap().scrub_chunk(&mut held), b"data: tick\n\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn it_makes_no_difference_where_a_stream_is_cut(
            text in "(aabaab|aab|a|b|-){0,20}", size in 1..9_usize
        ) {
            let scrubber = scrubber("aabaab").unwrap();
            let mut held = Vec::new();
            let mut clean = Vec::new();
            for chunk in text.as_bytes().chunks(size) {
                held.extend(chunk);
                clean.extend(scrubber.scrub_chunk(&mut held));
            }
            clean.extend(scrubber.scrub_remainder(&held));
            prop_assert_eq!(clean, text.replace("aabaab", "{{secret:s}}").into_bytes());
        }

        #[test]
        fn nor_does_it_when_one_value_is_part_of_another(
            text in "(aabaab|-aabaab-|bb|a|b|-){0,20}", size in 1..9_usize
        ) {
            let secrets = ["aabaab", "aabaabbb", "-aabaab-"].map(|value| Secret::new(value.into()).unwrap());
            let scrubber = Scrubber::new(["x", "y", "z"].into_iter().zip(&secrets)).unwrap();
            let mut held = Vec::new();
            let mut clean = Vec::new();
            for chunk in text.as_bytes().chunks(size) {
                held.extend(chunk);
                clean.extend(scrubber.scrub_chunk(&mut held));
            }
            clean.extend(scrubber.scrub_remainder(&held));
            prop_assert_eq!(clean, scrubber.scrub_remainder(text.as_bytes()));
        }
    }
}
