//! The flags that describe a new session. Each is an option of the CDP URL, under the same name.

use clap::Args;
use glovebox_policy::Isolation;
use glovebox_policy::network::Pattern;

#[derive(Args)]
#[command(next_help_heading = "Session options")]
pub struct SessionFlags {
    /// Its lifetime
    #[arg(long, value_name = "SECONDS")]
    timeout_s: Option<u32>,
    /// How long it may go without a command
    #[arg(long, value_name = "SECONDS")]
    idle_timeout_s: Option<u32>,
    /// Pause it after this long without a command, until the next
    #[arg(long, value_name = "SECONDS")]
    pause_after_s: Option<u32>,
    /// Which Chromium
    #[arg(long, value_parser = ["headless", "full"])]
    browser: Option<String>,
    /// The size of its pages
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    viewport: Option<String>,
    /// The weakest isolation that will do
    #[arg(long, value_name = "LEVEL")]
    min_isolation: Option<Isolation>,
    /// Deny this; may be repeated
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    deny: Vec<Pattern>,
    /// Let it use this secret; may be repeated
    #[arg(long, visible_alias = "secrets", value_name = "NAME", value_delimiter = ',', value_parser = crate::secrets::name)]
    secret: Vec<String>,
    /// Load this stored profile, or start it, and save its changes
    #[arg(long, value_name = "NAME", value_parser = crate::secrets::name)]
    pub profile: Option<String>,
    /// With false, only read the profile
    #[arg(long, value_name = "BOOL")]
    save_profile: Option<bool>,
    /// Start as this checkpoint was
    #[arg(long, value_name = "ID")]
    pub from_checkpoint: Option<String>,
    /// A language tag such as de-DE
    #[arg(long, value_name = "TAG")]
    locale: Option<String>,
    /// An IANA name such as Europe/Berlin
    #[arg(long, value_name = "NAME")]
    timezone: Option<String>,
    /// The User-Agent of its requests
    #[arg(long, value_name = "TEXT")]
    user_agent: Option<String>,
    /// Device pixels for each CSS pixel
    #[arg(long, value_name = "FACTOR")]
    device_scale: Option<f64>,
    /// Fail requests of this kind, such as image or font; may be repeated
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    block: Vec<String>,
    /// Load this extension of the server's; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    extensions: Vec<String>,
}

impl SessionFlags {
    /// The options of a URL that ask for this session. With any `allow`, all else is denied.
    pub fn query(&self, allow: &[Pattern]) -> Vec<(String, String)> {
        let options = [
            ("timeout_s", joined(self.timeout_s)),
            ("idle_timeout_s", joined(self.idle_timeout_s)),
            ("pause_after_s", joined(self.pause_after_s)),
            ("browser", joined(&self.browser)),
            ("viewport", joined(&self.viewport)),
            ("min_isolation", joined(self.min_isolation)),
            ("allow", joined(allow)),
            ("deny", joined(&self.deny)),
            ("secrets", joined(&self.secret)),
            ("profile", joined(&self.profile)),
            ("save_profile", joined(self.save_profile)),
            ("from_checkpoint", joined(&self.from_checkpoint)),
            ("locale", joined(&self.locale)),
            ("timezone", joined(&self.timezone)),
            ("user_agent", joined(&self.user_agent)),
            ("device_scale", joined(self.device_scale)),
            ("block", joined(&self.block)),
            ("extensions", joined(&self.extensions)),
        ];
        options.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }
}

/// A flag's values with commas between them, or `None` if it was not given.
fn joined(values: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let texts: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    (!texts.is_empty()).then(|| texts.join(","))
}
