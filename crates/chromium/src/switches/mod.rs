//! Reads Chromium's command line, and sorts its switches by what can be done about them.

use anyhow::bail;
use glovebox_api::switches::is_permitted;

/// Other modules of this program act on these switches.
const HONOURED: [&str; 18] = [
    "--accept-lang",
    "--app",
    "--force-device-scale-factor",
    "--headless",
    "--ignore-certificate-errors",
    "--incognito",
    "--lang",
    "--load-extension",
    "--no-startup-window",
    "--profile-directory",
    "--proxy-bypass-list",
    "--proxy-server",
    "--remote-allow-origins",
    "--remote-debugging-pipe",
    "--remote-debugging-port",
    "--user-agent",
    "--user-data-dir",
    "--window-size",
];

/// Going on without one of these would send traffic elsewhere or give no result, so the launch fails.
const ESSENTIAL: [(&str, &str); 8] = [
    ("--dump-dom", "drive the browser through a debugging port or pipe"),
    ("--host-resolver-rules", "the server resolves names"),
    ("--host-rules", "the server resolves names"),
    ("--print-to-pdf", "drive the browser through a debugging port or pipe"),
    ("--proxy-auto-detect", "name the proxy with --proxy-server"),
    ("--proxy-pac-url", "name the proxy with --proxy-server"),
    ("--remote-debugging-address", "the debugging port is only on loopback"),
    ("--screenshot", "drive the browser through a debugging port or pipe"),
];

/// Playwright adds this rule for a SOCKS proxy, so that only the proxy resolves names.
const NO_LOOKUPS: &str = "--host-resolver-rules=\"MAP * ~NOTFOUND";

/// A command line.
pub struct Switches {
    /// The switches as they were written, each with two dashes.
    words: Vec<String>,
    /// The pages to open.
    pub urls: Vec<String>,
}

/// The switches that this program does not act on itself.
#[derive(Debug, Default, PartialEq)]
pub struct Sorted {
    /// The session's browser is launched with these.
    pub passed_on: Vec<String>,
    /// These may matter, and cannot be honoured. Their values are left out, as one may be a password.
    pub left_out: Vec<String>,
}

impl Switches {
    /// Reads `words`, without the switches that the list `ignored` names.
    pub fn parse(words: Vec<String>, ignored: &str) -> Self {
        let is_ignored = |word: &str| {
            let name = split(word).0.trim_start_matches('-');
            name.is_empty()
                || ignored.split([',', ' ']).any(|entry| entry.trim_start_matches('-') == name)
        };
        let (switches, urls): (Vec<_>, _) =
            words.into_iter().partition(|word| word.starts_with('-'));
        let with_two_dashes = |word: &String| format!("--{}", word.trim_start_matches('-'));
        let words = switches.iter().map(with_two_dashes).filter(|word| !is_ignored(word)).collect();
        Self { words, urls }
    }

    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// Returns the value of a switch, which may be empty. The last of its name counts, as in Chromium.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.words
            .iter()
            .map(|word| split(word))
            .rfind(|(own, _)| *own == name)
            .map(|(_, value)| value)
    }

    /// Returns the items of a switch that has a list.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.value(name).unwrap_or_default().split(',').filter(|item| !item.is_empty())
    }

    /// Fails on a switch that is essential.
    pub fn sort(&self) -> anyhow::Result<Sorted> {
        let mut sorted = Sorted::default();
        for word in &self.words {
            let (name, value) = split(word);
            if self.value(name) != Some(value) || is_settled(word) {
                continue;
            }
            if let Some((_, advice)) = ESSENTIAL.iter().find(|(essential, _)| *essential == name) {
                bail!(
                    "{name} cannot be honoured: {advice}. \
                     To go on without it, add it to GLOVEBOX_IGNORE_SWITCHES"
                );
            } else if is_permitted(word) {
                sorted.passed_on.push(word.clone());
            } else if let Some(known) = harmless_features(name) {
                let others = self.list(name).filter(|feature| !is_listed(known, feature));
                sorted.left_out.extend(others.map(|feature| format!("{name}={feature}")));
            } else {
                sorted.left_out.push(name.into());
            }
        }
        Ok(sorted)
    }
}

fn split(word: &str) -> (&str, &str) {
    word.split_once('=').unwrap_or((word, ""))
}

/// Returns the features that change nothing in a session, if `name` is a switch that lists features.
fn harmless_features(name: &str) -> Option<&'static str> {
    match name {
        "--enable-features" => Some(include_str!("harmless_to_enable.txt")),
        "--disable-features" => Some(include_str!("harmless_to_disable.txt")),
        _ => None,
    }
}

fn is_listed(list: &str, entry: &str) -> bool {
    list.lines().any(|line| line == entry)
}

/// Returns whether a switch is acted on elsewhere, or changes nothing.
fn is_settled(word: &str) -> bool {
    let (name, _) = split(word);
    let harmless = include_str!("harmless.txt");
    HONOURED.contains(&name)
        || is_listed(harmless, name)
        || is_listed(harmless, word)
        || word.starts_with(NO_LOOKUPS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Switches {
        Switches::parse(line.split(' ').map(Into::into).collect(), "--host-rules,user-agent")
    }

    #[test]
    fn the_last_value_counts_and_one_dash_is_enough() {
        let switches = parse("--lang=de -lang=fr data:, --headless");
        assert_eq!(
            [switches.value("--lang"), switches.value("--headless")],
            [Some("fr"), Some("")]
        );
        assert_eq!(switches.urls, ["data:,"]);
    }

    #[test]
    fn only_what_may_matter_is_named() {
        let line = "--no-sandbox --disable-features=Translate,WebGPU --js-flags=--expose-gc \
            --enable-features=Translate --auth-server-allowlist=hunter2 --force-color-profile=srgb --proxy-server=a:1";
        let Sorted { passed_on, left_out } = parse(line).sort().unwrap();
        assert_eq!(passed_on, ["--js-flags=--expose-gc"]);
        assert_eq!(
            left_out,
            ["--disable-features=WebGPU", "--enable-features=Translate", "--auth-server-allowlist"]
        );
    }

    #[test]
    fn an_essential_switch_fails_the_launch_unless_it_is_ignored() {
        let switches = parse("--proxy-pac-url=http://a/");
        assert!(switches.sort().unwrap_err().to_string().starts_with("--proxy-pac-url cannot"));
        let ignored = parse("--host-rules=a --user-agent=b");
        assert_eq!(ignored.sort().unwrap(), Sorted::default());
        assert!(!ignored.has("--user-agent"));
    }
}
