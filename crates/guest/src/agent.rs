//! Answers the host's requests, one per connection.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use glovebox_protocol::{Exit, Hello, Launch, Reply, Request, VERSION, frame};

use crate::devtools;
use crate::workload::Workload;

/// The state that outlives any one connection.
#[derive(Default)]
pub struct Agent {
    launched: AtomicBool,
    exit: OnceLock<Exit>,
}

impl Agent {
    /// Serves `connection` on a thread of its own.
    pub fn serve(self: &Arc<Self>, connection: UnixStream) {
        let agent = Arc::clone(self);
        // At the process limit there is no thread to be had, and the host sees the connection
        // close.
        let _ = thread::Builder::new().spawn(move || {
            if let Err(error) = agent.answer(&connection) {
                let _ = frame::write(&connection, &Reply::Failed(error.to_string()));
            }
        });
    }

    fn answer(&self, connection: &UnixStream) -> io::Result<()> {
        let Hello { version, request } = frame::read(connection)?;
        if version != VERSION {
            return Err(io::Error::other(format!(
                "the agent speaks version {VERSION} of the protocol, not {version}"
            )));
        }
        let reply = match request {
            Request::Launch(launch) => return self.launch(&launch, connection),
            Request::Wait => Reply::Exited(self.exit.wait().clone()),
            Request::DevtoolsProtocol { program } => {
                Reply::Text(devtools::protocol(Path::new(&program))?)
            }
        };
        frame::write(connection, &reply)
    }

    fn launch(&self, launch: &Launch, connection: &UnixStream) -> io::Result<()> {
        if self.launched.swap(true, Ordering::SeqCst) {
            return Err(io::Error::other("this sandbox has already had its workload"));
        }
        let workload = Workload::start(launch, connection.try_clone()?.into())?;
        frame::write(connection, &Reply::Done)?;
        workload.reap(|exit| {
            self.exit.get_or_init(|| exit);
            // Helpers of a dead workload may still hold the pipe open.
            let _ = connection.shutdown(std::net::Shutdown::Both);
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_protocol_version_is_refused_by_number() {
        let (host, guest) = UnixStream::pair().unwrap();
        Arc::new(Agent::default()).serve(guest);
        frame::write(&host, &Hello { version: VERSION + 1, request: Request::Wait }).unwrap();
        let Reply::Failed(reason) = frame::read(&host).unwrap() else { panic!("not refused") };
        assert!(reason.contains(&format!("not {}", VERSION + 1)), "{reason}");
    }
}
