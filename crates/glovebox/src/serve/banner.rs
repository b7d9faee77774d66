//! What a server prints once it listens.

use std::io::{self, IsTerminal};

use glovebox_api::Origin;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::data_dir::{DataDir, KeySource};

const NOT_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

/// The key itself is shown when it is new, or to a person: other output ends up in logs.
pub fn banner(origin: &Origin, key: KeySource, data: &DataDir) -> String {
    let in_file = format!("The API key is in {}", data.key_file().display());
    let (token, note) = match key {
        KeySource::New(key) => (key, in_file),
        KeySource::File(key) if io::stdout().is_terminal() => {
            (utf8_percent_encode(&key, NOT_IN_QUERY).to_string(), in_file)
        }
        KeySource::File(_) => ("KEY".into(), in_file),
        KeySource::Environment => ("KEY".into(), "The API key is GLOVEBOX_API_KEY".into()),
        KeySource::HashOnly => ("KEY".into(), "Only the API key's hash is stored".into()),
    };
    let url = origin.websocket(&format!("/?token={token}"));
    format!(
        "\nGlovebox is listening on {origin}\n\n  \
         Playwright  chromium.connectOverCDP(\"{url}\")\n  \
         Puppeteer   puppeteer.connect({{ browserWSEndpoint: \"{url}\" }})\n  \
         Console     {origin}/\n\n{note}\n"
    )
}
