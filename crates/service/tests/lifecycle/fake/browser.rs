//! Answers CDP as a browser with one empty tab would.
//!
//! Two commands of its own let a test play a hostile guest. `UseFrame` sets what the screencast sends.
//! `Flood` repeats a text for ever, or with the text `egress` breaks the connections to the proxy.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::Guest;

pub async fn serve(guest: Arc<Guest>, pipe: UnixStream) -> std::io::Result<()> {
    let (reader, mut writer) = pipe.into_split();
    let mut commands = BufReader::new(reader).split(0);
    let tab = json!({"targetId": "tab", "type": "page", "title": "", "url": "about:blank"});
    let mut frame = Value::Null;
    let mut is_frame_due = false;
    while let Some(command) = commands.next_segment().await? {
        guest.shared.faults.command.pass().await;
        // Chromium also goes on after a malformed command, which a relay that rejoins relies on.
        let Ok(command) = serde_json::from_slice::<Value>(&command) else { continue };
        let session =
            command.get("sessionId").map(|id| format!(",\"sessionId\":{id}")).unwrap_or_default();
        let new_session = format!("{:032X}", command["id"].as_i64().unwrap());
        let mut emit = async |method: &str, params: Value| {
            let event = format!("{{\"method\":\"{method}\",\"params\":{params}{session}}}\0");
            writer.write_all(event.as_bytes()).await
        };
        let result = match command["method"].as_str().unwrap() {
            "UseFrame" => {
                frame = command["params"]["data"].clone();
                json!({})
            }
            "Flood" if command["params"]["text"] == "egress" => {
                guest.egress_broken.cancel();
                continue;
            }
            "Flood" => {
                let flood = command["params"]["text"].as_str().unwrap().repeat(1 << 16);
                loop {
                    writer.write_all(flood.as_bytes()).await?;
                }
            }
            // A stream begins with this, and gets one frame, because a second could reach the next stream.
            "Emulation.setFocusEmulationEnabled" => {
                is_frame_due = !frame.is_null();
                json!({})
            }
            "Page.startScreencast" if std::mem::take(&mut is_frame_due) => {
                emit("Page.screencastFrame", json!({"data": frame})).await?;
                json!({})
            }
            "Target.attachToTarget" => {
                emit("Target.attachedToTarget", json!({"sessionId": new_session})).await?;
                json!({"sessionId": new_session})
            }
            "Target.setDiscoverTargets" => {
                emit("Target.targetCreated", json!({"targetInfo": tab})).await?;
                json!({})
            }
            "Target.attachToBrowserTarget" => json!({"sessionId": new_session}),
            "Target.getTargets" => json!({"targetInfos": [tab]}),
            "Storage.getCookies" => json!({"cookies": []}),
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
