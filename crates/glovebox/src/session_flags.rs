//! The flags that describe a new session. They are generated from [`URL_OPTIONS`], so a new option
//! needs no change here.

use clap::builder::ValueParser;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use glovebox_api::session_options::{OptionKind, URL_OPTIONS, UrlOption};
use glovebox_policy::Isolation;
use glovebox_policy::network::Pattern;

/// Each command declares this flag itself, because its meaning differs between them.
const ALLOW: &str = "allow";

/// The options that were given, by their names in a URL.
pub struct SessionFlags(Vec<(String, String)>);

impl SessionFlags {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(given, _)| given == name)
    }

    /// Returns the options of a URL that asks for this session. With any `allow`, all else is denied.
    pub fn query(&self, allow: &[Pattern]) -> Vec<(String, String)> {
        let patterns: Vec<_> = allow.iter().map(Pattern::to_string).collect();
        let allow = (!patterns.is_empty()).then(|| (ALLOW.into(), patterns.join(",")));
        self.0.iter().cloned().chain(allow).collect()
    }
}

fn options() -> impl Iterator<Item = &'static UrlOption> {
    URL_OPTIONS.iter().filter(|option| option.name != ALLOW)
}

fn flag(option: &UrlOption) -> Arg {
    // clap takes only static names, and the grammar is built at most a few times.
    let long: &str = option.name.replace('_', "-").leak();
    let help = option.help.trim_end_matches('.');
    let flag = Arg::new(option.name)
        .value_name(option.value_name)
        .value_parser(parser(option))
        .help_heading("Session options");
    let flag = match option.name {
        // `glovebox run` has `--secret` too.
        "secrets" => flag.long("secret").visible_alias(long),
        _ => flag.long(long),
    };
    match option.kind {
        OptionKind::List | OptionKind::Names => flag
            .action(ArgAction::Append)
            .value_delimiter(',')
            .help(format!("{help}; may be repeated")),
        _ => flag.help(help),
    }
}

/// Catches what it can as a usage error. `NewSession::from_query` checks every option afterwards.
fn parser(option: &UrlOption) -> ValueParser {
    match (option.name, option.kind) {
        ("min_isolation", _) => value_parser!(Isolation).into(),
        ("deny" | "read_only", _) => value_parser!(Pattern).into(),
        ("profile", _) | (_, OptionKind::Names) => crate::secrets::name.into(),
        (_, OptionKind::Integer) => value_parser!(u32).into(),
        (_, OptionKind::Number) => value_parser!(f64).into(),
        (_, OptionKind::Boolean) => value_parser!(bool),
        (_, OptionKind::Browser) => ["headless", "full"].into(),
        _ => value_parser!(String),
    }
}

impl Args for SessionFlags {
    fn augment_args(command: Command) -> Command {
        command.args(options().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SessionFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = options().filter_map(|option| {
            let values: Vec<_> =
                matches.get_raw(option.name)?.map(|raw| raw.to_string_lossy()).collect();
            Some((option.name.into(), values.join(",")))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(line: &str) -> Result<String, clap::Error> {
        let command = SessionFlags::augment_args(Command::new("test").no_binary_name(true));
        let flags =
            SessionFlags::from_arg_matches(&command.try_get_matches_from(line.split(' '))?)?;
        let pairs = flags.query(&["a.test".parse().unwrap()]);
        glovebox_api::NewSession::from_query(&pairs).unwrap();
        Ok(pairs.iter().map(|(name, value)| format!("{name}={value} ")).collect())
    }

    #[test]
    fn flags_become_the_options_of_a_url() {
        assert_eq!(
            query("--timeout-s 5 --secret a --secrets b,c --save-profile false").unwrap(),
            "timeout_s=5 secrets=a,b,c save_profile=false allow=a.test "
        );
    }

    #[test]
    fn a_bad_value_is_a_usage_error() {
        for line in ["--timeout-s x", "--browser lynx", "--profile a/b", "--min-isolation none"] {
            assert!(query(line).is_err(), "{line}");
        }
    }
}
