//! The `glovebox` executable: the command line, and the helper processes that it starts from itself.

mod audit;
mod cli;
mod client;
mod config;
mod data_dir;
mod doctor;
mod host;
mod image;
mod keys;
mod logging;
mod manual;
mod mcp;
mod migrate;
mod own_server;
mod policy;
mod privileges;
mod profiles;
mod replay;
mod run;
mod secrets;
mod selftest;
mod serve;
mod session_flags;
mod sessions;
mod storage;
mod text;
mod tls;
mod traces;
mod verbs;

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use clap::Parser;
use glovebox_sandbox::{daemon, jail, launcher, process, vm};

use crate::cli::{Cli, Command};

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let (name, mode) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let outcome = match mode.as_bytes() {
        _ if name == glovebox_protocol::layout::AGENT_PATH => {
            glovebox_guest::serve_machine().map_err(Into::into)
        }
        mode if mode == vm::MODE.to_bytes() => vm::supervise().map_err(Into::into),
        mode if mode == launcher::MODE.to_bytes() => daemon::run().map_err(Into::into),
        mode if mode == jail::MODE.to_bytes() => be_jail_init().map_err(Into::into),
        mode if mode == process::MODE.to_bytes() => {
            process::enter().and_then(glovebox_guest::serve_process).map_err(Into::into)
        }
        _ => perform(Cli::parse()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever was reading, such as `head`, has seen enough.
        Err(error)
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(cli: Cli) -> anyhow::Result<()> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match cli.command {
        Command::Serve(flags) => {
            let until_stdin_ends = flags.until_stdin_ends;
            serve::run(&flags.resolve(&cli.place)?, until_stdin_ends)
        }
        Command::Mcp(flags) => mcp::run(*flags, &cli.place.resolve()?, cli.place.config.as_deref()),
        Command::Verb(verb) => verbs::run(verb, &cli.place.resolve()?),
        Command::Run(flags) => std::process::exit(run::run(flags, &cli.place.resolve()?)?),
        Command::Doctor { json } => doctor::run(&cli.place.resolve()?, json),
        Command::Selftest(flags) => {
            selftest::run(&flags, &cli.place.resolve()?, cli.place.config.as_deref())
        }
        Command::Sessions(command) => sessions::run(command, &cli.place.resolve()?),
        Command::Image(flags) => image::run(flags, &cli.place.resolve()?),
        Command::Profiles(flags) => profiles::run(flags, &cli.place.resolve()?),
        Command::Keys(flags) => keys::run(flags, &cli.place.resolve()?),
        Command::Secrets(flags) => secrets::run(flags, &cli.place.resolve()?),
        Command::Policy(flags) => std::process::exit(policy::run(flags, &cli.place)?),
        Command::Audit(flags) => audit::run(flags, &cli.place.resolve()?),
        Command::Migrate => migrate::run(&cli.place.resolve()?),
        Command::Replay(flags) => std::process::exit(replay::run(flags, &cli.place.resolve()?)?),
        Command::Openapi => Ok(text::print(glovebox_gateway::openapi().trim_end())?),
        Command::Completions { shell } => manual::print_completions(shell),
        Command::Man { out } => out.as_deref().map_or_else(manual::print_page, manual::write_pages),
    }
}

fn be_jail_init() -> io::Result<()> {
    glovebox_guest::serve_jail(&jail::enter()?)
}
