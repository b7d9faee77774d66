//! Answers the host's requests, one per connection.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use glovebox_protocol::{Exit, Hello, Launch, Reply, Request, VERSION, frame};
use nix::sys::signal::Signal;

use crate::machine::Machine;
use crate::resumable_stream::ResumableStream;
use crate::workload::{self, Workload};
use crate::{devtools, files, interpreter, relay};

/// The state that outlives any one connection.
pub struct Agent {
    /// This is `None` in a jail, which is confined before the agent starts.
    machine: Option<Machine>,
    launched: AtomicBool,
    exit: OnceLock<Exit>,
    host_calls: OnceLock<UnixListener>,
    resumable: OnceLock<ResumableStream>,
}

impl Agent {
    pub fn new(machine: Option<Machine>) -> Self {
        Self {
            machine,
            launched: AtomicBool::new(false),
            exit: OnceLock::new(),
            host_calls: OnceLock::new(),
            resumable: OnceLock::new(),
        }
    }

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
        let Hello { version, key, request } = frame::read(connection)?;
        if version != VERSION {
            return Err(io::Error::other(format!(
                "the agent speaks version {VERSION} of the protocol, not {version}"
            )));
        }
        if key.as_deref() != self.machine.as_ref().and_then(Machine::key) {
            return Err(io::Error::other("the channel key is another sandbox's"));
        }
        let machine = || self.machine.as_ref().ok_or(io::ErrorKind::Unsupported);
        let resumable = || self.resumable.get().ok_or(io::ErrorKind::Unsupported);
        let reply = match request {
            Request::Ping => Reply::Done,
            Request::Launch(launch) => {
                return self.start(connection, |pipe| self.launch(&launch, pipe));
            }
            Request::Interpret(interpreter) => {
                return self.start(connection, |console| {
                    interpreter::serve(
                        &interpreter,
                        self.machine.as_ref(),
                        &self.host_calls,
                        console,
                    )
                });
            }
            Request::Detach { received } => Reply::Sent(resumable()?.detach(received)),
            Request::Reattach => {
                return resumable()?.relay_to(connection, &frame::encode(&Reply::Done)?);
            }
            Request::Freeze(is_frozen) => {
                workload::signal_all(if is_frozen { Signal::SIGSTOP } else { Signal::SIGCONT });
                Reply::Done
            }
            Request::Refresh(fresh) => machine()?.refresh(&fresh).map(|()| Reply::Done)?,
            Request::AcceptHostCall => return self.relay_host_call(connection),
            Request::ListFiles => files::list(),
            Request::GetFile { path } => return files::get(&path, connection),
            Request::TakeFile { path } => return files::take(&path, connection),
            Request::PutFile { path, size, modified } => {
                return files::put(&path, size, modified, connection);
            }
            Request::RemoveFile { path } => files::remove(&path).map(|()| Reply::Done)?,
            Request::Wait => Reply::Exited(self.exit.wait().clone()),
            Request::DevtoolsProtocol { program } => {
                Reply::Text(devtools::protocol(Path::new(&program))?)
            }
            Request::Prefetch { bytes } => machine()?.prefetch(bytes).map(|()| Reply::Done)?,
            Request::Initialize(init) => machine()?.initialize(init).map(|()| Reply::Done)?,
            Request::AcceptEgress => return machine()?.relay_egress(connection),
            Request::WatchLimits => return machine()?.watch_limits(connection),
        };
        frame::write(connection, &reply)
    }

    /// Has `serve` start the workload, and answer on the stream that it is given. In a virtual
    /// machine the workload never holds a vsock, so the agent relays for it.
    fn start(
        &self,
        connection: &UnixStream,
        serve: impl FnOnce(&UnixStream) -> io::Result<()> + Send,
    ) -> io::Result<()> {
        if self.launched.swap(true, Ordering::SeqCst) {
            return Err(io::Error::other("this sandbox has already had its workload"));
        }
        if self.machine.is_none() {
            return serve(connection);
        }
        let (inside, outside) = UnixStream::pair()?;
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, move || {
                if let Err(error) = serve(&inside) {
                    let _ = frame::write(&inside, &Reply::Failed(error.to_string()));
                }
            })?;
            let reply = frame::encode(&frame::read::<Reply>(&outside)?)?;
            self.resumable
                .get_or_init(|| ResumableStream::new(outside))
                .relay_to(connection, &reply)
        })
    }

    fn relay_host_call(&self, host: &UnixStream) -> io::Result<()> {
        let listener = self.host_calls.get().ok_or(io::ErrorKind::Unsupported)?;
        let (caller, _) = relay::accept_for(host, listener.as_fd(), || listener.accept())?;
        frame::write(host, &Reply::Done)?;
        relay::join(host, &caller);
        Ok(())
    }

    fn launch(&self, launch: &Launch, pipe: &UnixStream) -> io::Result<()> {
        let mut command = Command::new(&launch.program);
        if let Some(machine) = &self.machine {
            machine.confine(&mut command)?;
            glovebox_sys::confine::restrict_system_calls()?;
        }
        let workload = Workload::start(command, launch, pipe.try_clone()?.into())?;
        frame::write(pipe, &Reply::Done)?;
        workload.reap(|exit| {
            self.exit.get_or_init(|| exit);
            // Helpers of a dead workload may still hold the pipe open.
            let _ = pipe.shutdown(Shutdown::Both);
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(hello: &Hello) -> String {
        let (host, guest) = UnixStream::pair().unwrap();
        Arc::new(Agent::new(None)).serve(guest);
        frame::write(&host, hello).unwrap();
        let Reply::Failed(reason) = frame::read(&host).unwrap() else { panic!("not refused") };
        reason
    }

    #[test]
    fn another_protocol_version_is_refused_by_number() {
        let reason = refusal(&Hello { version: VERSION + 1, ..Hello::new(Request::Ping) });
        assert!(reason.contains(&format!("not {}", VERSION + 1)), "{reason}");
    }

    #[test]
    fn another_sandboxs_key_is_refused() {
        let reason = refusal(&Hello { key: Some("other".into()), ..Hello::new(Request::Ping) });
        assert!(reason.contains("channel key"), "{reason}");
    }
}
