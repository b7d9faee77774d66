//! A backend whose guests are tasks of the test's own process. A test can delay them and make them fail.

mod browser;
mod interpreter;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use glovebox_policy::Isolation;
use glovebox_protocol::{Exit, ListedFile, Reply, Request, frame, layout};
use glovebox_sandbox::image::Image;
use glovebox_sandbox::{
    Backend, Description, Error, LimitHits, MissingLayer, Programs, ResourceLimits, Sandbox,
    SnapshotRef, Stream,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// A point in the guests' work at which a test can hold one of them up.
#[derive(Default)]
pub struct Gate(watch::Sender<GateState>);

#[derive(Default, PartialEq)]
enum GateState {
    #[default]
    Open,
    Armed,
    Holding,
}

impl Gate {
    /// Has the next guest that comes here wait. Later ones pass.
    pub fn arm(&self) {
        self.0.send_replace(GateState::Armed);
    }

    /// Waits until a guest is being held.
    pub async fn reached(&self) {
        let _ = self.0.subscribe().wait_for(|state| *state == GateState::Holding).await;
    }

    pub fn open(&self) {
        self.0.send_replace(GateState::Open);
    }

    async fn pass(&self) {
        if *self.0.borrow() == GateState::Armed {
            self.0.send_replace(GateState::Holding);
            let _ = self.0.subscribe().wait_for(|state| *state == GateState::Open).await;
        }
    }
}

/// What a test does to the guests.
#[derive(Default)]
pub struct Faults {
    /// A sandbox passes this before it starts.
    pub start: Gate,
    /// A guest passes this before it stores a file that it has received.
    pub put_file: Gate,
    /// An interpreter passes this before it runs code.
    pub run_code: Gate,
    /// A browser passes this before it answers a command.
    pub command: Gate,
    /// How many more browsers die as they start.
    pub dying_browsers: AtomicUsize,
    /// Whether a pause panics, in the task that has asked for it.
    pub panics_on_pause: AtomicBool,
    /// Whether a paused sandbox goes to disk, as a Firecracker machine does.
    pub pauses_to_disk: AtomicBool,
}

pub struct FakeBackend {
    description: Description,
    shared: Arc<Shared>,
}

struct Shared {
    faults: Faults,
    snapshot_folder: PathBuf,
    guests: Mutex<Vec<Weak<Guest>>>,
    /// The guests that are on disk, by the names of their files.
    on_disk: Mutex<HashMap<String, Arc<Guest>>>,
    /// Numbers snapshots, and the versions of files.
    counter: AtomicU64,
}

/// The inside of one sandbox.
pub struct Guest {
    shared: Arc<Shared>,
    /// Each file's version and content, by its path in the working folder.
    files: Mutex<BTreeMap<String, (u64, Vec<u8>)>>,
    is_browser: AtomicBool,
    destroyed: CancellationToken,
    /// Cancelled when the guest starts to send malformed connections to the proxy.
    egress_broken: CancellationToken,
}

struct FakeSandbox {
    guest: Arc<Guest>,
    /// The name of the sandbox's file, while it is on disk.
    snapshot: Mutex<Option<String>>,
}

impl FakeBackend {
    pub fn new(snapshot_folder: PathBuf) -> Arc<Self> {
        let programs = Programs { headless: Some("fake".into()), full: None };
        let description =
            Description { name: "fake", isolation: Isolation::Jail, emulated: false, programs };
        let shared = Shared {
            faults: Faults::default(),
            snapshot_folder,
            guests: Mutex::default(),
            on_disk: Mutex::default(),
            counter: AtomicU64::new(1),
        };
        Arc::new(Self { description, shared: shared.into() })
    }

    pub fn faults(&self) -> &Faults {
        &self.shared.faults
    }

    /// The guests that have not been destroyed, oldest first.
    pub fn guests(&self) -> Vec<Arc<Guest>> {
        let guests = self.shared.guests.lock();
        guests
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|guest| !guest.destroyed.is_cancelled())
            .collect()
    }
}

#[async_trait]
impl Backend for FakeBackend {
    fn describe(&self) -> &Description {
        &self.description
    }

    async fn start(&self, _: ResourceLimits) -> Result<Box<dyn Sandbox>, Error> {
        self.faults().start.pass().await;
        let guest = Arc::new(Guest {
            shared: Arc::clone(&self.shared),
            files: Mutex::default(),
            is_browser: AtomicBool::new(false),
            destroyed: CancellationToken::new(),
            egress_broken: CancellationToken::new(),
        });
        self.shared.guests.lock().push(Arc::downgrade(&guest));
        Ok(Box::new(FakeSandbox { guest, snapshot: Mutex::default() }))
    }

    fn reopen(&self, snapshot: SnapshotRef) -> Result<Box<dyn Sandbox>, Error> {
        let name = json!(snapshot)["label"]["name"].as_str().unwrap().to_owned();
        let guest = Arc::clone(&self.shared.on_disk.lock()[&name]);
        Ok(Box::new(FakeSandbox { guest, snapshot: Some(name).into() }))
    }
}

impl Guest {
    /// The text of each file of the working folder, by path.
    pub fn files(&self) -> BTreeMap<String, String> {
        let files = self.files.lock();
        files
            .iter()
            .map(|(path, (_, bytes))| (path.clone(), String::from_utf8_lossy(bytes).into()))
            .collect()
    }

    fn write(&self, path: &str, bytes: Vec<u8>) {
        self.files.lock().insert(path.into(), (self.shared.counter.fetch_add(1, SeqCst), bytes));
    }

    fn list(&self) -> Reply {
        let describe = |(path, (version, bytes)): (&String, &(u64, Vec<u8>))| ListedFile {
            path: path.clone(),
            size: bytes.len() as u64,
            version: (*version, 0, 0),
        };
        Reply::Files {
            files: self.files.lock().iter().map(describe).collect(),
            is_complete: true,
            skipped: Vec::new(),
        }
    }

    async fn receive_file(
        self: Arc<Self>,
        path: String,
        size: u64,
        mut stream: UnixStream,
    ) -> std::io::Result<()> {
        let mut bytes = vec![0; size as usize];
        stream.read_exact(&mut bytes).await?;
        self.shared.faults.put_file.pass().await;
        self.write(relative(&path), bytes);
        stream.write_all(&frame::encode(&Reply::Done)?).await
    }

    /// Runs `work` until the guest is destroyed.
    fn spawn(&self, work: impl Future<Output = std::io::Result<()>> + Send + 'static) {
        tokio::spawn(self.destroyed.clone().run_until_cancelled_owned(work));
    }
}

fn relative(path: &str) -> &str {
    &path[layout::FILES.len() + 1..]
}

impl FakeSandbox {
    fn delete_snapshot(&self) {
        if let Some(name) = self.snapshot.lock().take() {
            self.guest.shared.on_disk.lock().remove(&name);
            std::fs::remove_file(self.guest.shared.snapshot_folder.join(name)).unwrap();
        }
    }
}

impl Drop for FakeSandbox {
    fn drop(&mut self) {
        if self.snapshot.get_mut().is_none() {
            self.guest.destroyed.cancel();
        }
    }
}

#[async_trait]
impl Sandbox for FakeSandbox {
    fn missing_layers(&self) -> &[MissingLayer] {
        &[]
    }

    fn image(&self) -> Option<&Image> {
        None
    }

    async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error> {
        let guest = Arc::clone(&self.guest);
        if guest.destroyed.is_cancelled() {
            return Err(std::io::Error::from(std::io::ErrorKind::BrokenPipe).into());
        }
        let (host_end, mut stream) = UnixStream::pair()?;
        let mut reply = Reply::Done;
        let dying_browsers = &guest.shared.faults.dying_browsers;
        match request {
            Request::Launch(_) if dying_browsers.load(SeqCst) > 0 => {
                _ = dying_browsers.fetch_sub(1, SeqCst)
            }
            Request::Launch(_) => {
                guest.is_browser.store(true, SeqCst);
                self.guest.spawn(browser::serve(guest, stream));
            }
            Request::Reattach if guest.is_browser.load(SeqCst) => {
                self.guest.spawn(browser::serve(guest, stream))
            }
            Request::Interpret(_) => self.guest.spawn(interpreter::start(guest, stream)),
            Request::Reattach => self.guest.spawn(interpreter::serve(guest, stream)),
            Request::PutFile { path, size, .. } => {
                self.guest.spawn(guest.receive_file(path, size, stream))
            }
            Request::GetFile { path } => {
                let (_, bytes) = guest.files.lock()[relative(&path)].clone();
                reply = Reply::File { size: bytes.len() as u64 };
                guest.spawn(async move { stream.write_all(&bytes).await });
            }
            Request::RemoveFile { path } => _ = guest.files.lock().remove(relative(&path)),
            Request::ListFiles => reply = guest.list(),
            Request::Wait => {
                reply = Reply::Exited(Exit { code: None, signal: Some(11), log: String::new() })
            }
            _ => std::future::pending().await,
        }
        Ok((reply, host_end))
    }

    async fn accept_egress(&self) -> std::io::Result<(Box<dyn Stream>, std::net::Ipv4Addr)> {
        self.guest.egress_broken.cancelled().await;
        Err(std::io::ErrorKind::InvalidData.into())
    }

    fn limit_hits(&self) -> LimitHits {
        LimitHits::default()
    }

    async fn died(&self) -> String {
        self.guest.destroyed.cancelled().await;
        "it was destroyed".into()
    }

    async fn outdated(&self) {
        std::future::pending().await
    }

    async fn pause(&self) -> Result<Option<SnapshotRef>, Error> {
        let shared = &self.guest.shared;
        assert!(!shared.faults.panics_on_pause.load(SeqCst), "the test has asked for this panic");
        if !shared.faults.pauses_to_disk.load(SeqCst) {
            return Ok(None);
        }
        let name = format!("snapshot-{}", shared.counter.fetch_add(1, SeqCst));
        std::fs::write(shared.snapshot_folder.join(&name), "memory")?;
        shared.on_disk.lock().insert(name.clone(), Arc::clone(&self.guest));
        let snapshot = json!({
            "protocol": 0, "image": 0, "missing_layers": [], "cpu_ms": 0,
            "shape": {"memory_mb": 1, "cpus": 1, "processes": 1, "disk_mb": 1, "read_mb_s": 1},
            "label": {"name": name, "key": vec![0; 32], "lengths": [0, 0], "records": 0},
        });
        *self.snapshot.lock() = Some(name);
        Ok(Some(serde_json::from_value(snapshot).unwrap()))
    }

    async fn resume(&self) -> Result<(), Error> {
        self.delete_snapshot();
        Ok(())
    }

    async fn destroy(&self) {
        self.delete_snapshot();
        self.guest.destroyed.cancel();
    }
}
