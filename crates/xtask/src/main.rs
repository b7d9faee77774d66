//! Set-up, tests and benchmarks, for people and CI alike.

mod edges;
mod packages;
mod run;
mod suite;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use clap::Parser;

use crate::run::Run;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install what is missing, build, and run the server
    #[command(disable_help_flag = true)]
    Serve {
        /// Flags for `glovebox serve`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        flags: Vec<OsString>,
    },
    /// Install what is missing, and run the linters and the tests
    Test {
        /// Run the slow suites too
        #[arg(long)]
        full: bool,
    },
    /// Measure a release build beside its peers
    Bench {
        /// The benchmarks to run; all by default
        names: Vec<String>,
    },
    /// Format all code
    Fmt,
    /// Rewrite docs/openapi.json from the code
    Openapi,
}

fn main() -> ExitCode {
    match perform(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(task: Task) -> anyhow::Result<()> {
    match task {
        Task::Serve { flags } => {
            packages::install(&[packages::SERVE])?;
            Err(Command::new(run::build("release")?).arg("serve").args(flags).exec().into())
        }
        Task::Test { full } => {
            packages::install(&[packages::SERVE, packages::NODE, packages::TEST])?;
            run::install_node_modules()?;
            suite::lint()?;
            suite::test(full)
        }
        Task::Bench { names } => {
            packages::install(&[packages::SERVE, packages::NODE])?;
            run::install_node_modules()?;
            let binary = run::build("release")?;
            run::node().arg("bench/main.js").args(names).env("TEST_BINARY", binary).run()
        }
        Task::Fmt => {
            run::install_node_modules()?;
            run::cargo("fmt --all").run()?;
            run::node_tool("prettier --log-level warn --write .").run()
        }
        Task::Openapi => {
            let document = Command::new(run::build("dev")?).arg("openapi").read()?;
            Ok(std::fs::write(run::root().join("docs/openapi.json"), document)?)
        }
    }
}
