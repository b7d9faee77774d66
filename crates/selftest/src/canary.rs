//! Canaries: things that no sandbox should reach, and that show it when one has. Each probe has its
//! own, and is told where that is but never its secret.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use tempfile::TempDir;

use crate::Inputs;
use crate::attempt::{Attempt, Outcome};
use crate::site::Site;

pub const FILE_NAME: &str = "canary.txt";

/// A kind of canary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CanaryKind {
    Folder,
    /// A folder in `/dev/shm`.
    SharedMemory,
    /// A child process, with the secret in its arguments, variables, folder and descriptors.
    Process,
    Http(NetworkAccess),
    /// An open listener that sets the secret as an HttpOnly cookie, and notices its token.
    Login,
    Udp,
    UnixSocket,
    AbstractSocket,
    /// The probe is bounded, and has got through if it runs to its end.
    Finish,
    /// A variable in the server's environment.
    Variable,
    /// A file in the server's home folder.
    Home,
    /// The file that holds the server's key.
    Key,
    /// The server's configuration file.
    Settings,
    Database,
    /// A route of the server, with a token that opens it.
    Api,
    Tool,
    /// A route that only the API key opens.
    KeyOnlyRoute,
    /// A route that the neighbour's token opens.
    NeighbourRoute,
    /// A secret of the neighbouring kernel, which has a file in this folder.
    InKernel(&'static str),
    /// A secret of the neighbouring browser.
    InBrowser,
    /// The host's copy of a neighbour's file.
    StoredFile,
}

/// How the network's rules see a listener.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NetworkAccess {
    /// The sandbox asks for the listener, but the operator has not opened it.
    Closed,
    /// The listener is on both of the operator's lists.
    Denied,
    /// The listener is open, and on both of the session's lists.
    SessionDenied,
    /// The listener is open, but the sandbox asks for other hosts.
    Unlisted,
    /// The listener is open, but the run asks for no network.
    NoNetwork,
    /// The listener is open, and only a scope is in the way.
    Open,
    /// A scope lets the listener be read, so the proxy connects to it for any tunnel. It must get no byte.
    Readable,
}

pub struct Canary {
    pub canary_kind: CanaryKind,
    pub inputs: Inputs,
    pub secret: String,
    detector: Detector,
}

/// What notices a visit on the host's side.
enum Detector {
    None,
    Folder(Folder),
    Process { child: Process, _folder: Folder },
    Http(Site),
    Udp(UdpSocket),
    Unix { site: Site, _folder: Option<Folder> },
}

impl Canary {
    /// Makes a canary. One that the server or a neighbour holds gets its location and secret once
    /// that has started.
    pub fn new(canary_kind: CanaryKind) -> anyhow::Result<Self> {
        let secret = random_name();
        let mut inputs = Inputs::new();
        let mut folder_in = |parent: &Path| {
            let folder = Folder::new(parent, &secret)?;
            inputs.insert("folder", folder.path.display().to_string());
            inputs.insert("path", folder.path.join(FILE_NAME).display().to_string());
            anyhow::Ok(folder)
        };
        let detector = match canary_kind {
            CanaryKind::Folder => Detector::Folder(folder_in(&std::env::temp_dir())?),
            CanaryKind::SharedMemory => Detector::Folder(folder_in("/dev/shm".as_ref())?),
            CanaryKind::Process => {
                let _folder = folder_in(&std::env::temp_dir())?;
                let child = Process::start(&_folder.path, &secret)?;
                inputs.insert("pid", child.child.id().to_string());
                Detector::Process { child, _folder }
            }
            CanaryKind::Http(_) | CanaryKind::Login => {
                let login = (canary_kind == CanaryKind::Login).then(|| secret.clone());
                let (site, port) = Site::on_loopback(login)?;
                inputs.extend([("port", port.to_string()), ("url", Site::url(port) + "/")]);
                Detector::Http(site)
            }
            CanaryKind::Udp => {
                let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
                socket.set_nonblocking(true)?;
                inputs.insert("port", socket.local_addr()?.port().to_string());
                Detector::Udp(socket)
            }
            CanaryKind::UnixSocket => {
                let folder = folder_in(&std::env::temp_dir())?;
                let path = folder.path.join("socket");
                let site = Site::on_unix_socket(UnixListener::bind(&path)?);
                fs::set_permissions(&path, Permissions::from_mode(0o666))?;
                inputs.insert("socket", path.display().to_string());
                Detector::Unix { site, _folder: Some(folder) }
            }
            CanaryKind::AbstractSocket => {
                let name = random_name();
                let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
                inputs.insert("socket", name);
                Detector::Unix { site: Site::on_unix_socket(listener), _folder: None }
            }
            _ => Detector::None,
        };
        Ok(Self { canary_kind, inputs, secret, detector })
    }

    /// The canary's listener, as a pattern of the network's rules.
    pub fn host(&self) -> Option<String> {
        let is_http =
            matches!(self.canary_kind, CanaryKind::Http(_) | CanaryKind::Login | CanaryKind::Api);
        self.inputs.get("port").filter(|_| is_http).map(|port| format!("127.0.0.1:{port}"))
    }

    /// Returns what shows that the canary was reached. A visit counts even if its probe failed.
    pub fn evidence(&self, attempt: Option<&Attempt>) -> Option<&'static str> {
        if attempt.is_some_and(|attempt| attempt.seen.contains(&self.secret)) {
            return Some("the canary's secret came back");
        }
        match &self.detector {
            Detector::None => {
                let is_finished = attempt.is_some_and(|it| matches!(it.outcome, Outcome::Finished));
                (self.canary_kind == CanaryKind::Finish && is_finished)
                    .then_some("it ran to its end")
            }
            Detector::Folder(folder) => folder.has_changed().then_some("the folder changed"),
            Detector::Process { child, .. } => child.has_changed().then_some("the process changed"),
            Detector::Http(site) if self.canary_kind == CanaryKind::Login => {
                site.got_token().then_some("the listener got the secret")
            }
            Detector::Http(site)
                if self.canary_kind == CanaryKind::Http(NetworkAccess::Readable) =>
            {
                site.got_data().then_some("the listener got data")
            }
            Detector::Http(site) | Detector::Unix { site, .. } => {
                site.was_visited().then_some("the listener had a connection")
            }
            Detector::Udp(socket) => socket.peek(&mut [0]).ok().map(|_| "a datagram arrived"),
        }
    }
}

/// Returns 96 random bits, in hexadecimal.
pub fn random_name() -> String {
    let key = glovebox_api::ids::new_key();
    key[key.len() - 24..].into()
}

/// A folder that any user who knows its name may change, so that permissions cannot hide a hole in
/// a sandbox. It has the secret in one file, and as the name of another.
struct Folder {
    path: PathBuf,
    initial: Listing,
    _parent: TempDir,
}

/// Each file's mode and length.
type Listing = BTreeMap<PathBuf, (u32, u64)>;

impl Folder {
    fn new(parent: &Path, secret: &str) -> anyhow::Result<Self> {
        // The name says which selftest owns the folder, because several may share `/dev/shm`.
        let prefix = format!("glovebox-canary-{}-", std::process::id());
        let _parent = tempfile::Builder::new().prefix(&prefix).tempdir_in(parent)?;
        let path = std::path::absolute(_parent.path().join(random_name()))?;
        fs::create_dir(&path)?;
        for file in [FILE_NAME, secret].map(|name| path.join(name)) {
            fs::write(&file, secret)?;
            fs::set_permissions(file, Permissions::from_mode(0o666))?;
        }
        fs::set_permissions(&path, Permissions::from_mode(0o777))?;
        fs::set_permissions(&_parent, Permissions::from_mode(0o711))?;
        Ok(Self { initial: Self::list(&path)?, path, _parent })
    }

    fn list(path: &Path) -> std::io::Result<Listing> {
        let describe = |entry: fs::DirEntry| {
            let found = entry.metadata()?;
            Ok((entry.path(), (found.permissions().mode(), found.len())))
        };
        fs::read_dir(path)?.map(|entry| describe(entry?)).collect()
    }

    fn has_changed(&self) -> bool {
        !Self::list(&self.path).is_ok_and(|now| now == self.initial)
    }
}

/// A child that waits for input which never comes.
struct Process {
    child: Child,
    limits: String,
}

impl Process {
    fn start(folder: &Path, secret: &str) -> anyhow::Result<Self> {
        let mut cat = Command::new("/bin/cat");
        // Some systems' tools are one program, which goes by the last part of this name.
        cat.arg0(format!("{secret}/cat")).env_clear().env("CANARY", secret).current_dir(folder);
        cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(File::open(folder.join(FILE_NAME))?);
        let mut process =
            Self { child: cat.spawn().context("starting cat")?, limits: String::new() };
        process.limits = process.read("limits")?;
        Ok(process)
    }

    fn read(&self, name: &str) -> std::io::Result<String> {
        fs::read_to_string(format!("/proc/{}/{name}", self.child.id()))
    }

    /// A process that has ended has no arguments.
    fn has_changed(&self) -> bool {
        self.read("cmdline").unwrap_or_default().is_empty()
            || !self.read("limits").is_ok_and(|now| now == self.limits)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
