//! A server that a client starts for itself, on a temporary data folder.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use glovebox_api::Origin;
use tempfile::TempDir;

/// A server that stops when this is dropped, or when this process dies.
pub struct LocalServer {
    process: Child,
    data: TempDir,
}

impl LocalServer {
    /// Runs `program serve`, and waits until it listens. `purpose` goes into the data folder's name,
    /// `images` is used if it exists, and `adjust` adds flags and variables.
    pub fn start(
        program: &Path,
        purpose: &str,
        images: Option<&Path>,
        adjust: impl FnOnce(&mut Command),
    ) -> io::Result<(Origin, Self)> {
        let data = tempfile::Builder::new().prefix(&format!("glovebox-{purpose}-")).tempdir()?;
        let mut serve = Command::new(program);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::arg0(&mut serve, "glovebox");
        serve.args(["serve", "--listen", "127.0.0.1:0", "--until-stdin-ends"]);
        serve.arg("--data-dir").arg(data.path());
        adjust(&mut serve);
        serve.envs(images.filter(|path| path.exists()).map(|path| ("GLOVEBOX_IMAGE_DIR", path)));
        let process = serve.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut server = Self { process, data };

        // The server prints nothing until it listens.
        let banner = server.process.stdout.take();
        if banner.is_none_or(|mut banner| banner.read_exact(&mut [0]).is_err()) {
            return Err(io::Error::other("the server did not start"));
        }
        let url = fs::read_to_string(server.data().join("server.url"))?;
        Ok((url.trim().parse().map_err(io::Error::other)?, server))
    }

    /// Returns the server's data folder.
    pub fn data(&self) -> &Path {
        self.data.path()
    }
}

impl Drop for LocalServer {
    fn drop(&mut self) {
        // Waiting closes the server's standard input first, which is what stops it.
        let _ = self.process.wait();
    }
}
