//! Guests that misbehave in ways that no real one can be made to.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::EndReason;
use glovebox_browser::Scope;
use glovebox_sessions::{Connection, Disconnect, Outgoing};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::server::{Server, new_id};

async fn connect(server: &Server) -> Connection {
    server.service.sessions.connect(&server.create().await, Scope::Browser, new_id()).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guest_that_floods_its_channel_ends_its_own_session_alone() {
    let server = Server::start().await;
    let neighbour = connect(&server).await;
    let stray = format!("{{\"id\":1,\"result\":\"{}\"}}\0", "x".repeat(100));

    for text in ["rubbish\0", "never ending", &stray, "egress"] {
        let victim = connect(&server).await;
        victim
            .send(json!({"id": 1, "method": "Flood", "params": {"text": text}}).to_string().into())
            .await;
        let end = victim.receive().await.unwrap_err();
        assert!(matches!(end, Disconnect::Ended(EndReason::ProtocolViolation, _)), "{end:?}");
        assert_eq!(server.backend().guests().len(), 1);
    }
    neighbour.send(r#"{"id": 1, "method": "Anything"}"#.into()).await;
    assert!(neighbour.receive().await.is_ok());
}

fn grey_jpeg(width: u16, height: u16) -> Vec<u8> {
    let mut jpeg = Vec::new();
    let pixels = vec![128; usize::from(width) * usize::from(height) * 3];
    let mut encoder = jpeg_encoder::Encoder::new(&mut jpeg, 50);
    encoder.set_sampling_factor(jpeg_encoder::SamplingFactor::F_2_2);
    encoder.encode(&pixels, width, height, jpeg_encoder::ColorType::Rgb).unwrap();
    jpeg
}

/// Has the guest send `data` as its frame, and returns the viewer's first frame or why it closed.
async fn watch(server: &Server, guest: &Connection, data: Value) -> Result<Vec<u8>, String> {
    guest
        .send(json!({"id": 1, "method": "UseFrame", "params": {"data": data}}).to_string().into())
        .await;
    guest.receive().await.unwrap();
    let viewer = server.watch(&server.caller.session(guest.session_id()).unwrap()).await;
    let (to_service, inbox) = mpsc::channel(1);
    let (outbox, mut to_viewer) = mpsc::channel(1);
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
    let server = Server::start().await;
    let guest = connect(&server).await;
    let neighbour = connect(&server).await;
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
        let why = watch(&server, &guest, frame).await.unwrap_err();
        assert!(why.contains("stream_failed") && why.contains(fault), "{why}");
    }
    assert_eq!(server.backend().guests().len(), 2);

    // Both can be watched afterwards, and only the pixels of a frame reach a viewer.
    let with_payload = [&good[..2], b"\xff\xfe\0\x09payload", &good[2..]].concat();
    for session in [&guest, &neighbour] {
        let shown = watch(&server, session, encoded(&with_payload)).await.unwrap();
        assert!(
            shown.starts_with(b"\xff\xd8") && !shown.windows(7).any(|bytes| bytes == b"payload")
        );
    }
}
