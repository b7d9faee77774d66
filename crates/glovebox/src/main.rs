//! The `glovebox` executable: the command line, and the helper processes that it starts from itself.

mod approvals;
mod audit;
mod cli;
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
mod playwright;
mod policy;
mod privileges;
mod profiles;
mod remote;
mod replay;
mod run;
mod scopes;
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
mod webhooks;

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use clap::Parser;
use glovebox_launcher::{daemon, jail, process, vmm};

use crate::cli::{Cli, Command};

/// This executable, even if its file has been replaced since it started.
const THIS_PROGRAM: &str = "/proc/self/exe";

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    let mode = words.next().unwrap_or_default();
    let outcome = match mode.as_bytes() {
        _ if name == glovebox_protocol::layout::AGENT_PATH => {
            glovebox_guest::serve_machine().map_err(Into::into)
        }
        mode if mode == vmm::MODE.to_bytes() => vmm::supervise().map_err(Into::into),
        mode if mode == daemon::MODE.to_bytes() => daemon::run().map_err(Into::into),
        mode if mode == jail::MODE.to_bytes() => run_jail_init().map_err(Into::into),
        mode if mode == process::MODE.to_bytes() => run_process_agent().map_err(Into::into),
        _ => run_command(Cli::parse()),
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

fn run_command(cli: Cli) -> anyhow::Result<()> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match cli.command {
        Command::Serve(flags) => {
            let until_stdin_ends = flags.until_stdin_ends;
            serve::run(&flags.resolve(&cli.global)?, until_stdin_ends)
        }
        Command::Mcp(flags) => {
            mcp::run(*flags, &cli.global.resolve()?, cli.global.config.as_deref())
        }
        Command::LocalServer => {
            own_server::find_or_start(&cli.global.resolve()?, cli.global.config.as_deref())
        }
        Command::Verb(verb) => verbs::run(verb, &cli.global.resolve()?),
        Command::Run(flags) => std::process::exit(run::run(flags, &cli.global.resolve()?)?),
        Command::Doctor { json } => doctor::run(&cli.global.resolve()?, json),
        Command::Selftest(flags) => {
            selftest::run(&flags, &cli.global.resolve()?, cli.global.config.as_deref())
        }
        Command::Sessions(command) => sessions::run(command, &cli.global.resolve()?),
        Command::Scope(flags) => scopes::run(flags, &cli.global.resolve()?),
        Command::Approvals(flags) => approvals::run(flags, &cli.global.resolve()?),
        Command::Image(flags) => image::run(flags, &cli.global.resolve()?),
        Command::Playwright(flags) => playwright::run(flags, &cli.global.resolve()?),
        Command::Profiles(flags) => profiles::run(flags, &cli.global.resolve()?),
        Command::Keys(flags) => keys::run(flags, &cli.global.resolve()?),
        Command::Secrets(flags) => secrets::run(flags, &cli.global.resolve()?),
        Command::Policy(flags) => std::process::exit(policy::run(flags, &cli.global)),
        Command::Audit(flags) => audit::run(flags, &cli.global.resolve()?),
        Command::Migrate => migrate::run(&cli.global.resolve()?),
        Command::Replay(flags) => std::process::exit(replay::run(flags, &cli.global.resolve()?)?),
        Command::Openapi => Ok(text::print(glovebox_gateway::openapi().trim_end())?),
        Command::Completions { shell } => manual::print_completions(shell),
        Command::Man { out } => out.as_deref().map_or_else(manual::print_page, manual::write_pages),
    }
}

fn run_jail_init() -> io::Result<()> {
    glovebox_guest::serve_jail(&jail::enter()?)
}

fn run_process_agent() -> io::Result<()> {
    let (channel, layout) = process::enter()?;
    glovebox_guest::serve_process(&channel, layout)
}
