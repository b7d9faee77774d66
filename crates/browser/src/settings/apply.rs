//! Applies a session's settings to each tab, frame and worker before it runs.

use std::collections::BTreeSet;
use std::time::Duration;

use glovebox_api::page::CallError;
use glovebox_api::page_settings::PageSettings;
use glovebox_protocol::layout;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::Relay;
use crate::bounded::text;
use crate::cdp::{CdpClient, Event};
use crate::relay::Role;

/// This is as many as the relay has sessions, so only a guest that misbehaves queues more.
const MAX_QUEUED_EVENTS: usize = 65_536;

/// How long after a tab has closed its renderer is taken to have released it.
const RENDERER_RELEASE_DELAY: Duration = Duration::from_millis(100);

/// Keeps the settings in force until it is dropped.
pub struct Applied(#[expect(dead_code, reason = "it is only held")] AbortOnDropHandle<()>);

enum TargetEvent {
    Attached { session: String, kind: String, context: String },
    Detached(String),
    Refuse { session: String, request: String },
}

/// A session, a method and its parameters.
type Command<'a> = (&'a str, &'static str, Value);

/// Applies all but the [switches](super::switches) to a browser that nobody has used. Returns
/// `None` if there is nothing to apply.
pub async fn apply(settings: &PageSettings, relay: &Relay) -> Result<Option<Applied>, CallError> {
    check_extensions(settings, relay).await?;
    follow(settings, relay, true).await
}

/// Chromium starts without an extension that it refuses. Asked again, it says why.
async fn check_extensions(settings: &PageSettings, relay: &Relay) -> Result<(), CallError> {
    if settings.extensions.is_empty() {
        return Ok(());
    }
    let listed = match relay.call::<Value>("Extensions.getExtensions", json!({})).await {
        // An older Chromium cannot list its extensions.
        Err(CallError::Refused(_)) => return Ok(()),
        listed => listed?,
    };
    for name in &settings.extensions {
        let path = format!("{}/{name}", layout::EXTENSIONS);
        if !listed["extensions"].as_array().into_iter().flatten().any(|one| one["path"] == path)
            && let Err(CallError::Refused(why)) =
                relay.call::<Value>("Extensions.loadUnpacked", json!({"path": path})).await
        {
            return Err(CallError::Refused(format!("the extension {name:?} does not load: {why}")));
        }
    }
    Ok(())
}

/// Applies the settings to a browser that has had them before, and whose tabs may be busy.
pub async fn apply_again(
    settings: &PageSettings,
    relay: &Relay,
) -> Result<Option<Applied>, CallError> {
    follow(settings, relay, false).await
}

async fn follow(
    settings: &PageSettings,
    relay: &Relay,
    is_new: bool,
) -> Result<Option<Applied>, CallError> {
    let applied_at_launch = PageSettings {
        device_scale: settings.device_scale,
        extensions: settings.extensions.clone(),
        switches: settings.switches.clone(),
        ..PageSettings::default()
    };
    if *settings == applied_at_launch {
        return Ok(None);
    }
    let (sender, mut events) = mpsc::channel(MAX_QUEUED_EVENTS);
    let on_event = move |event| {
        TargetEvent::of(event).into_iter().for_each(|event| drop(sender.try_send(event)))
    };
    let cdp = CdpClient::open(relay, Role::Settings, on_event).await?;
    let mut applier = Applier { settings: settings.clone(), sessions: BTreeSet::new() };
    if settings.geolocation.is_some() {
        cdp.call("", "Browser.setPermission", permission(None)).await?;
    }
    cdp.call("", "Target.setAutoAttach", attach_to(&["page", "service_worker", "shared_worker"]))
        .await?;
    // The first tab has been announced by now, and shows whether the browser takes the settings.
    while is_new && let Ok(event) = events.try_recv() {
        for (session, method, params) in applier.commands(&event) {
            match cdp.call(session, method, params).await {
                Err(error) if !session.is_empty() => return Err(error),
                _ => {}
            }
        }
    }
    Ok(Some(Applied(AbortOnDropHandle::new(tokio::spawn(applier.run(cdp, events))))))
}

impl TargetEvent {
    fn of(Event { method, params, session }: Event) -> Option<Self> {
        let subject = text(&params["sessionId"], 64);
        let target = &params["targetInfo"];
        Some(match method.as_str() {
            "Target.attachedToTarget" => Self::Attached {
                session: subject,
                kind: text(&target["type"], 32),
                context: text(&target["browserContextId"], 64),
            },
            "Target.detachedFromTarget" => Self::Detached(subject),
            "Fetch.requestPaused" => {
                Self::Refuse { session, request: text(&params["requestId"], 128) }
            }
            _ => return None,
        })
    }
}

struct Applier {
    settings: PageSettings,
    sessions: BTreeSet<String>,
}

impl Applier {
    /// A target that waits to be resumed may answer nothing, so no answer is waited for.
    async fn run(mut self, cdp: CdpClient, mut events: mpsc::Receiver<TargetEvent>) {
        let mut renewal = None;
        loop {
            let next = match renewal {
                Some(due) => timeout_at(due, events.recv()).await,
                None => Ok(events.recv().await),
            };
            let commands = match &next {
                Ok(None) => return,
                Ok(Some(event)) => self.commands(event),
                Err(_) => self
                    .sessions
                    .iter()
                    .flat_map(|session| self.renderer_commands(session))
                    .collect(),
            };
            for (session, method, params) in commands {
                cdp.notify(session, method, params).await;
            }
            match next {
                Ok(Some(TargetEvent::Detached(_))) => {
                    renewal = renewal.or(Some(Instant::now() + RENDERER_RELEASE_DELAY))
                }
                Ok(_) => {}
                Err(_) => renewal = None,
            }
        }
    }

    /// Returns the commands whose settings hold for a whole renderer, until the tab that has set
    /// them leaves it.
    fn renderer_commands<'a>(&self, session: &'a str) -> Vec<Command<'a>> {
        let PageSettings { locale, timezone, .. } = &self.settings;
        let locale = locale
            .iter()
            .map(|tag| (session, "Emulation.setLocaleOverride", json!({"locale": tag})));
        let zone = |id| (session, "Emulation.setTimezoneOverride", json!({"timezoneId": id}));
        locale.chain(timezone.iter().map(zone)).collect()
    }

    fn commands<'a>(&mut self, event: &'a TargetEvent) -> Vec<Command<'a>> {
        match event {
            TargetEvent::Attached { session, kind, context } => {
                if self.sessions.len() < MAX_QUEUED_EVENTS {
                    self.sessions.insert(session.clone());
                }
                self.setup_commands(session, kind, context)
            }
            TargetEvent::Detached(session) => {
                self.sessions.remove(session);
                Vec::new()
            }
            TargetEvent::Refuse { session, request } => {
                let refusal = json!({"requestId": request, "errorReason": "BlockedByClient"});
                vec![(session, "Fetch.failRequest", refusal)]
            }
        }
    }

    fn setup_commands<'a>(&self, session: &'a str, kind: &str, context: &str) -> Vec<Command<'a>> {
        let PageSettings { locale, geolocation, user_agent, headers, block, .. } = &self.settings;
        let mut commands = self.renderer_commands(session);
        if let Some(position) = geolocation.filter(|_| kind == "page") {
            commands.push(("", "Browser.setPermission", permission(Some(context))));
            commands.push((session, "Emulation.setGeolocationOverride", json!(position)));
        }
        if locale.is_some() || user_agent.is_some() {
            // An empty user agent leaves the browser's own in place.
            let mut agent = json!({"userAgent": user_agent.as_deref().unwrap_or_default()});
            locale.iter().for_each(|tag| agent["acceptLanguage"] = json!(tag));
            commands.push((session, "Network.setUserAgentOverride", agent));
        }
        if !headers.is_empty() || kind.ends_with("worker") {
            let no_bodies =
                json!({"maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1});
            commands.push((session, "Network.enable", no_bodies));
            commands.push((session, "Network.setExtraHTTPHeaders", json!({"headers": headers})));
        }
        if !block.is_empty() {
            let patterns: Vec<_> =
                block.iter().map(|kind| json!({"resourceType": format!("{kind:?}")})).collect();
            commands.push((session, "Fetch.enable", json!({"patterns": patterns})));
        }
        commands.push((session, "Target.setAutoAttach", attach_to(&["iframe", "worker"])));
        commands.push((session, "Runtime.runIfWaitingForDebugger", json!({})));
        commands
    }
}

fn attach_to(kinds: &[&str]) -> Value {
    let filter: Vec<_> = kinds.iter().map(|kind| json!({"type": kind})).collect();
    json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": filter})
}

fn permission(context: Option<&str>) -> Value {
    let mut params = json!({"permission": {"name": "geolocation"}, "setting": "granted"});
    context.iter().for_each(|id| params["browserContextId"] = json!(id));
    params
}
