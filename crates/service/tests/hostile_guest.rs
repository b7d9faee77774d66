//! The service against guests that misbehave in ways that no real one can be made to.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use glovebox_browser::{Patience, Scope};
use glovebox_egress::Egress;
use glovebox_policy::Isolation;
use glovebox_protocol::{Reply, Request};
use glovebox_sandbox::image::Image;
use glovebox_sandbox::{
    Backend, Description, Error, LimitHits, MissingLayer, Programs, Sandbox, Shape, Stream,
};
use glovebox_service::model::{Browser, EndReason, NewSession};
use glovebox_service::{
    BrowserSettings, Connection, Disconnect, KeyHash, RequestId, Service, Settings,
};
use glovebox_store::Store;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;

struct Guests {
    description: Description,
    alive: Arc<AtomicUsize>,
}

struct Guest(Arc<AtomicUsize>, CancellationToken);

#[async_trait]
impl Backend for Guests {
    fn describe(&self) -> &Description {
        &self.description
    }

    async fn start(&self, _: Shape) -> Result<Box<dyn Sandbox>, Error> {
        self.alive.fetch_add(1, SeqCst);
        Ok(Box::new(Guest(Arc::clone(&self.alive), CancellationToken::new())))
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

#[async_trait]
impl Sandbox for Guest {
    fn missing_layers(&self) -> &[MissingLayer] {
        &[]
    }

    fn image(&self) -> Option<&Image> {
        None
    }

    async fn request(&self, _: Request) -> Result<(Reply, UnixStream), Error> {
        let (host, guest) = UnixStream::pair()?;
        tokio::spawn(play_browser(guest, self.1.clone()));
        Ok((Reply::Done, host))
    }

    async fn accept_egress(&self) -> std::io::Result<Box<dyn Stream>> {
        self.1.cancelled().await;
        Err(std::io::ErrorKind::InvalidData.into())
    }

    fn limit_hits(&self) -> LimitHits {
        LimitHits::default()
    }

    async fn died(&self) -> String {
        std::future::pending().await
    }

    async fn outdated(&self) {
        std::future::pending().await
    }

    async fn destroy(&self) {}
}

/// Answers like a browser until the command `Flood`, and then repeats its text for ever.
async fn play_browser(pipe: UnixStream, spoil_egress: CancellationToken) -> std::io::Result<()> {
    let (reader, mut writer) = pipe.into_split();
    let mut commands = BufReader::new(reader).split(0);
    while let Some(command) = commands.next_segment().await? {
        let command: Value = serde_json::from_slice(&command)?;
        let result = match command["method"].as_str().unwrap() {
            "Flood" if command["params"]["text"] == "egress" => {
                spoil_egress.cancel();
                continue;
            }
            "Flood" => {
                let flood = command["params"]["text"].as_str().unwrap().repeat(1 << 16);
                loop {
                    writer.write_all(flood.as_bytes()).await?;
                }
            }
            "Target.attachToBrowserTarget" => {
                json!({"sessionId": format!("{:032X}", command["id"].as_u64().unwrap())})
            }
            _ => {
                json!({"protocolVersion": "", "product": "", "revision": "", "userAgent": "", "jsVersion": ""})
            }
        };
        let session =
            command.get("sessionId").map(|id| format!(",\"sessionId\":{id}")).unwrap_or_default();
        writer
            .write_all(
                format!("{{\"id\":{},\"result\":{result}{session}}}\0", command["id"]).as_bytes(),
            )
            .await?;
    }
    Ok(())
}

async fn start(folder: &std::path::Path, alive: Arc<AtomicUsize>) -> Service {
    let programs = Programs { headless: Some("fake".into()), full: None };
    let description =
        Description { name: "fake", isolation: Isolation::Jail, emulated: false, programs };
    let minute = Duration::from_secs(60);
    let settings = Settings {
        max_sessions: 2,
        pool: 0,
        queue: 0,
        queue_wait: minute,
        timeout_s: 600,
        max_timeout_s: 600,
        idle_timeout_s: 600,
        retention: minute,
        files: glovebox_service::FileSettings {
            folder: folder.join("files"),
            quota: 0,
            retention: minute,
        },
        default_browser: Browser::Headless,
        browsers: BrowserSettings {
            shape: Shape { memory_mb: 1, cpus: 1, processes: 1, disk_mb: 1, read_mb_s: 1 },
            args: Vec::new(),
            files: Vec::new(),
            start_timeout: minute,
            patience: Patience { client: minute, browser: minute },
        },
    };
    let store = Store::open(&folder.join("test.db"), "node".into()).await.unwrap();
    let (backend, egress) =
        (Arc::new(Guests { description, alive }), Egress::new(Default::default()));
    Service::start(settings, backend, egress, store, KeyHash::of("key")).await.unwrap()
}

async fn connect(service: &Service) -> Connection {
    let who = service.authenticate("key").unwrap().key_holder().unwrap();
    let id = service.create(&who, NewSession::default(), RequestId::random()).await.unwrap().id;
    service.connect(&who.session(&id), Scope::Browser, RequestId::random()).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guest_that_floods_its_channel_ends_its_own_session_alone() {
    let (folder, alive) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let service = start(folder.path(), Arc::clone(&alive)).await;
    let neighbour = connect(&service).await;
    let stray = format!("{{\"id\":1,\"result\":\"{}\"}}\0", "x".repeat(100));

    for text in ["rubbish\0", "never ending", &stray, "egress"] {
        let victim = connect(&service).await;
        victim
            .send(json!({"id": 1, "method": "Flood", "params": {"text": text}}).to_string().into())
            .await;
        let end = victim.receive().await.unwrap_err();
        assert!(matches!(end, Disconnect::Ended(EndReason::ProtocolViolation, _)), "{end:?}");
        assert_eq!(alive.load(SeqCst), 1);
    }
    neighbour.send(r#"{"id": 1, "method": "Anything"}"#.into()).await;
    assert!(neighbour.receive().await.is_ok());
}
