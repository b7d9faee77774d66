//! Posts events to a tenant's endpoint, signed as Standard Webhooks specifies.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use data_encoding::BASE64;
use glovebox_api::ids::new_id;
use glovebox_api::{EndReason, Origin, RequestId};
use glovebox_policy::tenant::Webhook;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use sha2::Sha256;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::access::Tenant;
use crate::audit::{Audit, Record};
use crate::clock;
use crate::secrets::SecretReader;
use crate::shutdown::Shutdown;

/// The most events of one tenant that have not been delivered, and the most that are being sent.
const MAX_QUEUED: usize = 1000;
const MAX_SENDING: usize = 4;

/// The delays between attempts double from one second, so the last is about eight minutes after the first.
const MAX_RETRIES: usize = 9;

/// The specification asks for keys of at least this many bytes.
const MIN_KEY_BYTES: usize = 24;

/// Sends the HTTP requests.
pub trait WebhookSender: Send + Sync {
    /// Posts JSON, which may block for some seconds. Any answer but a success is an error.
    fn send(&self, url: &str, headers: &[(&str, &str)], body: &str) -> Result<(), String>;
}

/// What webhooks need from the server.
#[derive(Clone)]
pub struct WebhookSettings {
    /// Sends the requests.
    pub sender: Arc<dyn WebhookSender>,
    /// Reads the keys that sign them.
    pub reader: Arc<dyn SecretReader>,
    /// Where people reach the console, if the operator has said.
    pub public_url: Option<Origin>,
}

/// Something that a tenant is told. It names its subject, and the API has the rest.
#[derive(Serialize)]
#[serde(tag = "type", content = "data")]
#[expect(missing_docs, reason = "docs/scopes.md describes the events")]
pub enum WebhookEvent<'a> {
    #[serde(rename = "approval.requested")]
    ApprovalRequested {
        approval_id: &'a str,
        session_id: Option<&'a str>,
        run_id: Option<&'a str>,
        method: &'a str,
        url: &'a str,
        expires_at: Timestamp,
    },
    #[serde(rename = "human.requested")]
    HumanRequested { session_id: &'a str, reason: &'a str },
    #[serde(rename = "session.ended")]
    SessionEnded { session_id: &'a str, end_reason: EndReason },
}

/// Delivers every tenant's events. Those that wait for another attempt are lost if the server stops.
#[derive(Clone)]
pub struct Webhooks {
    settings: WebhookSettings,
    audit: Audit,
    shutdown: Shutdown,
    /// Each tenant has limits of its own, so that one dead endpoint delays no other.
    queues: Arc<Mutex<HashMap<String, Queue>>>,
}

#[derive(Clone)]
struct Queue {
    queued: Arc<Semaphore>,
    sending: Arc<Semaphore>,
}

/// One event on its way to an endpoint.
#[derive(Clone)]
struct Message {
    id: String,
    event_type: String,
    body: String,
    tenant: String,
    webhook: Webhook,
}

impl Webhooks {
    /// Creates the component. An event that cannot be delivered is recorded in `audit`.
    pub fn new(settings: WebhookSettings, audit: Audit, shutdown: Shutdown) -> Self {
        Self { settings, audit, shutdown, queues: Arc::default() }
    }

    /// Delivers an event in the background, if the tenant has a webhook.
    pub fn post(&self, tenant: &Tenant, event: &WebhookEvent) {
        let Some(webhook) = tenant.rules().webhook.clone() else { return };
        let mut body = json!(event);
        body["timestamp"] = json!(clock::now());
        body["data"]["tenant"] = json!(tenant.name);
        body["data"]["console_url"] =
            json!(self.settings.public_url.as_ref().map(Origin::to_string));
        let message = Message {
            id: new_id("msg_"),
            event_type: body["type"].as_str().unwrap_or_default().into(),
            body: body.to_string(),
            tenant: tenant.name.clone(),
            webhook,
        };
        let Queue { queued, sending } = self.queue_of(&tenant.name);
        let Ok(permit) = queued.try_acquire_owned() else {
            return self
                .record_failure(&message, "too many earlier events have not been delivered");
        };
        let webhooks = self.clone();
        // A server that is stopping waits for the first attempt, which tells of the sessions that it ends.
        let mut delays_shutdown = Some(self.shutdown.tasks.token());
        tokio::spawn(async move {
            let attempt = || {
                let token = delays_shutdown.take();
                let sent = webhooks.attempt(&message, &sending);
                async move {
                    let _token = token;
                    sent.await
                }
            };
            let delays = ExponentialBuilder::new()
                .with_max_times(MAX_RETRIES)
                .with_max_delay(Duration::from_secs(256));
            let may_retry = |_: &String| !webhooks.shutdown.stopping.is_cancelled();
            if let Err(why) = attempt.retry(delays).when(may_retry).await {
                webhooks.record_failure(&message, &why);
            }
            drop(permit);
        });
    }

    fn queue_of(&self, tenant: &str) -> Queue {
        let new_queue = || Queue {
            queued: Arc::new(Semaphore::new(MAX_QUEUED)),
            sending: Arc::new(Semaphore::new(MAX_SENDING)),
        };
        self.queues.lock().entry(tenant.into()).or_insert_with(new_queue).clone()
    }

    async fn attempt(&self, message: &Message, sending: &Semaphore) -> Result<(), String> {
        let _turn = sending.acquire().await;
        let WebhookSettings { sender, reader, .. } = self.settings.clone();
        let Message { id, body, webhook, .. } = message.clone();
        let send = move || {
            let time = Timestamp::now().as_second().to_string();
            let signature = sign(reader.read(&webhook.key)?.expose(), &id, &time, &body)?;
            let headers = [
                ("webhook-id", id.as_str()),
                ("webhook-timestamp", &time),
                ("webhook-signature", &signature),
            ];
            sender.send(webhook.url.as_str(), &headers, &body)
        };
        let outcome = spawn_blocking(send).await.map_err(|error| error.to_string())?;
        outcome.inspect_err(|why| tracing::warn!(tenant = message.tenant, why, "a webhook failed"))
    }

    fn record_failure(&self, message: &Message, detail: &str) {
        let record =
            Record::WebhookFailed { event: &message.event_type, webhook_id: &message.id, detail };
        self.audit.for_server(&message.tenant).record(&RequestId::random(), record).enqueue();
    }
}

/// Returns the bytes of a key that is written as `whsec_` and base64.
pub fn parse_key(text: &str) -> Result<Vec<u8>, &'static str> {
    let text = text.trim();
    let key = BASE64.decode(text.strip_prefix("whsec_").unwrap_or(text).as_bytes()).ok();
    key.filter(|key| key.len() >= MIN_KEY_BYTES)
        .ok_or("the webhook's key must be whsec_ and at least 24 bytes in base64")
}

fn sign(key: &str, id: &str, time: &str, body: &str) -> Result<String, String> {
    let mut mac =
        Hmac::<Sha256>::new_from_slice(&parse_key(key)?).map_err(|error| error.to_string())?;
    mac.update(format!("{id}.{time}.{body}").as_bytes());
    Ok(format!("v1,{}", BASE64.encode(&mac.finalize().into_bytes())))
}
