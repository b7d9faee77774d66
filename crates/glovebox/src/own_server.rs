//! A server that a command starts for itself, on a data folder that goes with it.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use glovebox_gateway::Origin;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::config::Config;
use crate::data_dir::DataDir;
use crate::text;

/// This executable, even if its file has been replaced since it started.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

/// A server that lives as long as this process.
pub struct OwnServer {
    process: Child,
    data: TempDir,
}

impl OwnServer {
    /// `adjust` adds flags and variables to `glovebox serve`.
    pub fn start(
        program: &Path,
        purpose: &str,
        config: &Config,
        adjust: impl FnOnce(&mut Command),
    ) -> anyhow::Result<(Origin, Self)> {
        let data = tempfile::Builder::new().prefix(&format!("glovebox-{purpose}-")).tempdir()?;
        let images = DataDir::locate(config)?.images(config)?;
        let mut serve = Command::new(program);
        serve.arg0("glovebox").args(["serve", "--listen", "127.0.0.1:0", "--until-stdin-ends"]);
        serve.arg("--data-dir").arg(data.path());
        adjust(&mut serve);
        serve.envs(images.exists().then_some(("GLOVEBOX_IMAGE_DIR", &images)));
        let process = serve.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;

        let mut server = Self { process, data };
        // It prints nothing until it listens.
        let mut banner = server.process.stdout.take().context("the server has no output")?;
        banner.read_exact(&mut [0]).ok().context("the server did not start")?;
        Ok((text::read(&server.data().join("server.url"))?.trim().parse()?, server))
    }

    pub fn data(&self) -> &Path {
        self.data.path()
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(self.process.id().cast_signed()), Signal::SIGINT);
        let _ = self.process.wait();
    }
}
