//! Applies a session's settings to each tab, frame and worker before it runs.

use std::collections::BTreeSet;
use std::time::Duration;

use glovebox_protocol::layout;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::PageSettings;
use crate::bounded::text;
use crate::link::{Event, Link};
use crate::relay::Role;
use crate::{CallError, Relay};

/// As many as the relay has sessions, so only a guest that misbehaves has more.
const MAX_CHORES: usize = 65_536;

/// How long after a tab has closed its renderer is taken to have let go of it.
const LETTING_GO: Duration = Duration::from_millis(100);

/// Keeps the settings in force until it is dropped.
pub struct Applied(#[expect(dead_code, reason = "it is only held")] AbortOnDropHandle<()>);

enum Chore {
    Attached { session: String, kind: String, context: String },
    Detached(String),
    Refuse { session: String, request: String },
}

/// A session, a method and its parameters.
type Command<'a> = (&'a str, &'static str, Value);

impl PageSettings {
    /// Applies all but the [switches](Self::switches) to a browser that nobody has used. `None` if
    /// there is nothing to apply.
    pub async fn apply(&self, relay: &Relay) -> Result<Option<Applied>, CallError> {
        self.check_extensions(relay).await?;
        self.follow(relay, true).await
    }

    /// Chromium starts without an extension that it refuses. Asked again, it says why.
    async fn check_extensions(&self, relay: &Relay) -> Result<(), CallError> {
        if self.extensions.is_empty() {
            return Ok(());
        }
        let listed = match relay.call_by_name("Extensions.getExtensions", json!({})).await {
            // An older one cannot tell.
            Err(CallError::Refused(_)) => return Ok(()),
            listed => listed?,
        };
        for name in &self.extensions {
            let path = format!("{}/{name}", layout::EXTENSIONS);
            if !listed["extensions"].as_array().into_iter().flatten().any(|one| one["path"] == path)
                && let Err(CallError::Refused(why)) =
                    relay.call_by_name("Extensions.loadUnpacked", json!({"path": path})).await
            {
                return Err(CallError::Refused(format!(
                    "the extension {name:?} does not load: {why}"
                )));
            }
        }
        Ok(())
    }

    /// The same for a browser that has had them before, and whose tabs may be busy.
    pub async fn apply_again(&self, relay: &Relay) -> Result<Option<Applied>, CallError> {
        self.follow(relay, false).await
    }

    async fn follow(&self, relay: &Relay, is_new: bool) -> Result<Option<Applied>, CallError> {
        let (device_scale, extensions) = (self.device_scale, self.extensions.clone());
        if *self == (Self { device_scale, extensions, ..Self::default() }) {
            return Ok(None);
        }
        let (asker, mut chores) = mpsc::channel(MAX_CHORES);
        let hear =
            move |event| Chore::of(event).into_iter().for_each(|chore| drop(asker.try_send(chore)));
        let link = Link::open(relay, Role::Settings, hear).await?;
        let mut setter = Setter { settings: self.clone(), sessions: BTreeSet::new() };
        if self.geolocation.is_some() {
            link.call("", "Browser.setPermission", permission(None)).await?;
        }
        link.call(
            "",
            "Target.setAutoAttach",
            attach_to(&["page", "service_worker", "shared_worker"]),
        )
        .await?;
        // The first tab is told by now, and shows whether the browser takes the settings.
        while is_new && let Ok(chore) = chores.try_recv() {
            for (session, method, params) in setter.commands(&chore) {
                match link.call(session, method, params).await {
                    Err(error) if !session.is_empty() => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(Some(Applied(AbortOnDropHandle::new(tokio::spawn(setter.run(link, chores))))))
    }
}

impl Chore {
    fn of(Event { method, params, session }: Event) -> Option<Self> {
        let (subject, target) = (text(&params["sessionId"], 64), &params["targetInfo"]);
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

struct Setter {
    settings: PageSettings,
    sessions: BTreeSet<String>,
}

impl Setter {
    /// A target that waits to be resumed may answer nothing, so no answer is waited for.
    async fn run(mut self, link: Link, mut chores: mpsc::Receiver<Chore>) {
        let mut renewal = None;
        loop {
            let next = match renewal {
                Some(due) => timeout_at(due, chores.recv()).await,
                None => Ok(chores.recv().await),
            };
            let commands = match &next {
                Ok(None) => return,
                Ok(Some(chore)) => self.commands(chore),
                Err(_) => {
                    self.sessions.iter().flat_map(|session| self.of_process(session)).collect()
                }
            };
            for (session, method, params) in commands {
                link.tell(session, method, params).await;
            }
            match next {
                Ok(Some(Chore::Detached(_))) => {
                    renewal = renewal.or(Some(Instant::now() + LETTING_GO))
                }
                Ok(_) => {}
                Err(_) => renewal = None,
            }
        }
    }

    /// These hold for a whole renderer, until the tab that has set them leaves it.
    fn of_process<'a>(&self, session: &'a str) -> Vec<Command<'a>> {
        let PageSettings { locale, timezone, .. } = &self.settings;
        let locale = locale
            .iter()
            .map(|tag| (session, "Emulation.setLocaleOverride", json!({"locale": tag})));
        let zone = |id| (session, "Emulation.setTimezoneOverride", json!({"timezoneId": id}));
        locale.chain(timezone.iter().map(zone)).collect()
    }

    fn commands<'a>(&mut self, chore: &'a Chore) -> Vec<Command<'a>> {
        match chore {
            Chore::Attached { session, kind, context } => {
                if self.sessions.len() < MAX_CHORES {
                    self.sessions.insert(session.clone());
                }
                self.welcome(session, kind, context)
            }
            Chore::Detached(session) => {
                self.sessions.remove(session);
                Vec::new()
            }
            Chore::Refuse { session, request } => {
                let refusal = json!({"requestId": request, "errorReason": "BlockedByClient"});
                vec![(session, "Fetch.failRequest", refusal)]
            }
        }
    }

    fn welcome<'a>(&self, session: &'a str, kind: &str, context: &str) -> Vec<Command<'a>> {
        let PageSettings { locale, geolocation, user_agent, headers, block, .. } = &self.settings;
        let mut commands = self.of_process(session);
        if let Some(place) = geolocation.filter(|_| kind == "page") {
            commands.push(("", "Browser.setPermission", permission(Some(context))));
            commands.push((session, "Emulation.setGeolocationOverride", json!(place)));
        }
        if locale.is_some() || user_agent.is_some() {
            // An empty one leaves the browser's own.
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
