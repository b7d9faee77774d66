//! The service against guests that misbehave in ways that no real one can be made to.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_browser::{Patience, Scope};
use glovebox_egress::Egress;
use glovebox_policy::Isolation;
use glovebox_policy::network::OperatorRules;
use glovebox_policy::secrets::{Secret, Source};
use glovebox_policy::tenant::{DEFAULT, Limits, Rules};
use glovebox_protocol::{Reply, Request};
use glovebox_sandbox::image::Image;
use glovebox_sandbox::{
    Backend, Description, Error, LimitHits, MissingLayer, Programs, Sandbox, Shape, Stream,
};
use glovebox_service::model::{Browser, EndReason, NewSession};
use glovebox_service::{
    AuditSettings, BrowserSettings, Connection, Disconnect, KeyHash, MediaSettings, Outgoing,
    RequestId, SecretReader, SecretSettings, Service, Settings, ViewerSettings,
};
use glovebox_store::{MasterKeys, Store};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

struct Nowhere;

impl SecretReader for Nowhere {
    fn read(&self, _: &Source) -> Result<Secret, String> {
        Err("these tests have no secrets".into())
    }
}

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

    async fn accept_egress(&self) -> std::io::Result<(Box<dyn Stream>, std::net::Ipv4Addr)> {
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

/// Answers like a browser, whose screencast is what `UseFrame` says, until the command `Flood`.
/// It then repeats that one's text for ever.
async fn play_browser(pipe: UnixStream, spoil_egress: CancellationToken) -> std::io::Result<()> {
    let (reader, mut writer) = pipe.into_split();
    let (mut commands, mut frame) = (BufReader::new(reader).split(0), Value::Null);
    let mut is_frame_due = false;
    while let Some(command) = commands.next_segment().await? {
        let command: Value = serde_json::from_slice(&command)?;
        let session =
            command.get("sessionId").map(|id| format!(",\"sessionId\":{id}")).unwrap_or_default();
        let new_session = format!("{:032X}", command["id"].as_u64().unwrap());
        let mut emit = async |method: &str, params: Value| {
            let event = format!("{{\"method\":\"{method}\",\"params\":{params}{session}}}\0");
            writer.write_all(event.as_bytes()).await
        };
        let result = match command["method"].as_str().unwrap() {
            "UseFrame" => {
                frame = command["params"]["data"].clone();
                json!({})
            }
            // A stream begins with this, and gets one frame: a second could reach the next stream.
            "Emulation.setFocusEmulationEnabled" => {
                is_frame_due = true;
                json!({})
            }
            "Page.startScreencast" if std::mem::take(&mut is_frame_due) => {
                emit("Page.screencastFrame", json!({"data": frame})).await?;
                json!({})
            }
            "Target.getTargets" => json!({"targetInfos": [{"targetId": "tab"}]}),
            "Target.attachToTarget" => {
                emit("Target.attachedToTarget", json!({"sessionId": new_session})).await?;
                json!({"sessionId": new_session})
            }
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
            "Target.attachToBrowserTarget" => json!({"sessionId": new_session}),
            _ => {
                json!({"protocolVersion": "", "product": "", "revision": "", "userAgent": "", "jsVersion": ""})
            }
        };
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
    let [memory_mb, cpus, processes, disk_mb, max_timeout_s] = [600; 5];
    let limits = Limits {
        memory_mb,
        cpus,
        processes,
        disk_mb,
        max_timeout_s,
        sessions: None,
        sessions_per_browser: 1,
        requests_per_s: None,
    };
    let closed = OperatorRules { public: false, ..OperatorRules::default() };
    let settings = Settings {
        policy: [(DEFAULT.into(), Rules::standard(closed, limits))].into(),
        audit: AuditSettings { retention: minute, payload_bytes: 0 },
        secrets: SecretSettings { reader: Arc::new(Nowhere), grant: minute, distrust: None },
        max_sessions: 2,
        pool: 0,
        queue: 0,
        queue_wait: minute,
        timeout_s: 600,
        idle_timeout_s: 600,
        retention: minute,
        files: glovebox_service::FileSettings {
            folder: folder.join("files"),
            quota: 0,
            disk_reserve: Default::default(),
            retention: minute,
        },
        viewer: ViewerSettings {
            port: None,
            relays: Default::default(),
            max_bitrate: 1 << 20,
            max_viewers: 2,
        },
        media: MediaSettings {
            folder: folder.join("media"),
            max_bytes: 1 << 20,
            total_bytes: 1 << 20,
            disk_reserve: Default::default(),
            retention: minute,
        },
        saved: glovebox_service::SavedSettings { total_bytes: 0, checkpoint_retention: minute },
        cellar: glovebox_sandbox::vm::Cellar {
            folder: "/nonexistent".into(),
            total_bytes: 0,
            disk_reserve: Default::default(),
        },
        extensions: Default::default(),
        blobs: None,
        fleet: None,
        code: glovebox_service::CodeSettings::default(),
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
    let (keyring, _) = store.unlock(&MasterKeys::generate().parse().unwrap()).await.unwrap();
    Service::start(settings, backend, egress, (store, keyring), KeyHash::of("key")).await.unwrap()
}

async fn connect(service: &Service) -> Connection {
    let who = service.identify("key").unwrap().key_holder().unwrap();
    let id = service.create(&who, NewSession::default(), RequestId::random()).await.unwrap().id;
    service.connect(&who.session(&id).unwrap(), Scope::Browser, RequestId::random()).await.unwrap()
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

fn grey_jpeg(width: u16, height: u16) -> Vec<u8> {
    let (mut jpeg, pixels) = (Vec::new(), vec![128; usize::from(width) * usize::from(height) * 3]);
    let mut encoder = jpeg_encoder::Encoder::new(&mut jpeg, 50);
    encoder.set_sampling_factor(jpeg_encoder::SamplingFactor::F_2_2);
    encoder.encode(&pixels, width, height, jpeg_encoder::ColorType::Rgb).unwrap();
    jpeg
}

/// Has the guest send `data` as its frame, and returns the viewer's first frame or why it closed.
async fn watch(service: &Service, guest: &Connection, data: Value) -> Result<Vec<u8>, String> {
    guest
        .send(json!({"id": 1, "method": "UseFrame", "params": {"data": data}}).to_string().into())
        .await;
    guest.receive().await.unwrap();
    let session = service.identify("key").unwrap().session(guest.session_id()).unwrap();
    let token = service.link_token(&session, &service.main_link(&session).unwrap());
    let holder = service.identify(&token).unwrap().link(session.id()).unwrap();
    let viewer = service.watch(&holder, Vec::new(), RequestId::random()).await.unwrap();
    let ((to_service, inbox), (outbox, mut to_viewer)) = (mpsc::channel(1), mpsc::channel(1));
    to_service.send(r#"{"type": "frames", "codec": "jpeg"}"#.into()).await.unwrap();
    let first_frame = async {
        loop {
            match to_viewer.recv().await {
                Some(Outgoing::Frame(frame)) => return frame[1..].to_vec(),
                _ => tokio::task::yield_now().await,
            }
        }
    };
    tokio::select! {
        Outgoing::Text(why) = viewer.run(inbox, outbox) => Err(why),
        frame = first_frame => Ok(frame),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_malformed_or_oversized_frame_ends_nothing_but_its_stream() {
    let (folder, alive) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let service = start(folder.path(), Arc::clone(&alive)).await;
    let (guest, neighbour) = (connect(&service).await, connect(&service).await);
    let encoded = |bytes: &[u8]| json!(BASE64_STANDARD.encode(bytes));
    let good = grey_jpeg(64, 64);
    let bad_frames = [
        (json!("not base64"), "not a whole JPEG"),
        (json!({"not": "text"}), "not a whole JPEG"),
        (encoded(b"<script>"), "not a whole JPEG"),
        (encoded(&good[..200]), "not a whole JPEG"),
        (encoded(&grey_jpeg(2064, 16)), "over 2,048 pixels"),
        (json!("A".repeat(20 << 20)), "over 8 MiB"),
    ];
    for (frame, fault) in bad_frames {
        let why = watch(&service, &guest, frame).await.unwrap_err();
        assert!(why.contains("stream_failed") && why.contains(fault), "{why}");
    }
    assert_eq!(alive.load(SeqCst), 2);

    // Both can be watched afterwards, and only the pixels of a frame reach a viewer.
    let with_payload = [&good[..2], b"\xff\xfe\0\x09payload", &good[2..]].concat();
    for session in [&guest, &neighbour] {
        let shown = watch(&service, session, encoded(&with_payload)).await.unwrap();
        assert!(
            shown.starts_with(b"\xff\xd8") && !shown.windows(7).any(|bytes| bytes == b"payload")
        );
    }
}
