//! Stands in for Chromium's executable on a client's machine. The program that launches it gets the
//! browser of a session on a Glovebox server.
//!
//! The launching program is trusted, and the server and its pages are not. Only that program's own
//! commands name the files that are read, the folders that are written and the addresses that are dialled.

mod bidi;
mod browser;
mod connection;
mod control;
mod downloads;
mod launch;
mod options;
mod pipe;
mod port;
mod preferences;
mod server;
mod session;
mod switches;
mod tunnel;
mod uploads;
mod user_data;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use rustls::crypto::CryptoProvider;

use crate::server::{Server, variable};
use crate::switches::Switches;

/// Runs the program to its end. `provider` is the cryptography for a server that has TLS.
pub fn run(provider: CryptoProvider) -> ExitCode {
    let _ = provider.install_default();
    match run_command() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run_command() -> anyhow::Result<()> {
    let words = std::env::args_os().skip(1).map(|word| word.into_string());
    let words: Result<Vec<_>, _> = words.collect();
    let words = words.ok().context("an argument is not valid Unicode")?;
    let ignored = variable("GLOVEBOX_IGNORE_SWITCHES")?.unwrap_or_default();
    let switches = Switches::parse(words, &ignored);
    if switches.has("--help") {
        return Ok(io::stdout().write_all(include_bytes!("help.txt"))?);
    }
    if switches.has("--version") || switches.has("--product-version") {
        let version = Server::find()?.client.browser_version()?;
        let product = version["Browser"].as_str().and_then(|product| product.split_once('/'));
        let (_, number) = product.context("the server has no browser")?;
        let name = if switches.has("--version") { "Chromium " } else { "" };
        return Ok(writeln!(io::stdout(), "{name}{}", number.escape_default())?);
    }
    launch::run(switches)
}

/// Tells the user of something on standard error, which launchers put in their logs.
fn report(message: impl Display) {
    // The server may have chosen some of the words, and a terminal obeys control characters.
    let line = message.to_string().replace(char::is_control, " ");
    let _ = writeln!(io::stderr(), "glovebox-chromium: {line}");
}
