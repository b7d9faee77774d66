//! One run's way out to the network: the proxy, within a budget of bytes.

use std::pin::Pin;
use std::sync::Arc;

use glovebox_api::{Denial, RequestId};
use glovebox_egress::{Observer, Proxy, ProxyConfig, Refusal, ScopeConfig, SealedCookies};
use glovebox_exec::StopReason;
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::approvals::SandboxApprovals;
use glovebox_platform::audit::{AuditContext, AuditThrottle, Meter, Record};
use glovebox_platform::egress::{self, MalformedReply};
use glovebox_platform::metrics::Metrics;
use glovebox_platform::secrets::SandboxSecrets;
use glovebox_policy::network::SessionRules;
use glovebox_policy::scope::UsedRoute;
use glovebox_protocol::layout::PlaywrightChannel;
use glovebox_sandbox::Sandbox;
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::services::{BrowserConnection, RunServices, SessionAccess};
use crate::spec::RunSpec;

/// How many denials a result names.
const MAX_DENIALS: usize = 20;

/// One run's proxy. The run's grants of secrets end when this is dropped.
pub struct Network {
    proxy: Proxy,
    budget_bytes: u64,
    log: Arc<TrafficLog>,
}

/// Records what the proxy refuses, and adds what it lets through to the routes of the run's session.
struct TrafficLog {
    has_network: bool,
    first_denials: Mutex<Vec<Denial>>,
    audit: AuditContext,
    throttle: Mutex<AuditThrottle>,
    metrics: Metrics,
    session: Option<AuthorizedSession>,
    sessions: Arc<dyn SessionAccess>,
}

impl Network {
    pub fn new(
        services: &RunServices,
        spec: &RunSpec,
        audit: &AuditContext,
        approvals: &Arc<SandboxApprovals>,
    ) -> Self {
        let tenant = &spec.caller.key().tenant;
        let secrets = SandboxSecrets::new(
            services.secrets.clone(),
            Arc::clone(tenant),
            spec.secrets.clone(),
            audit.clone(),
            drop,
        );
        let deny_all =
            || SessionRules { allow: Vec::new(), deny: "*".parse().into_iter().collect() };
        let config = ProxyConfig {
            operator: tenant.network.subscribe(),
            rules: spec.network.clone().unwrap_or_else(deny_all),
            secrets: secrets.for_proxy(),
            routing: Arc::default(),
            scope: ScopeConfig {
                scopes: spec.scopes.for_proxy(),
                sealed: SealedCookies::new(spec.scopes.current().sealed()),
                approver: Some(approvals.clone()),
            },
        };
        let log = Arc::new(TrafficLog {
            has_network: spec.network.is_some(),
            first_denials: Mutex::default(),
            audit: audit.clone(),
            throttle: Mutex::default(),
            metrics: services.metrics.clone(),
            session: spec.session.clone(),
            sessions: Arc::clone(&services.sessions),
        });
        let budget_bytes = match spec.network {
            Some(_) => u64::from(spec.environment.factory.tier.network_mb) << 20,
            None => u64::MAX,
        };
        let mut proxy = services.egress.proxy(config, log.clone());
        if let Some(kernel) = &spec.kernel {
            proxy = proxy.with_authority(kernel.authority.clone());
        }
        Self { proxy, budget_bytes, log }
    }

    /// Serves until the run must be stopped. Dropping the future closes every connection.
    ///
    /// What goes to `browser`, if the run has one, is the session's traffic and not the run's.
    pub async fn serve(
        &self,
        sandbox: &dyn Sandbox,
        meter: &Meter,
        browser: Option<Arc<dyn BrowserConnection>>,
    ) -> StopReason {
        let over_budget = CancellationToken::new();
        let budget_bytes = self.budget_bytes;
        let serve = |stream, address| -> Pin<Box<dyn Future<Output = ()> + Send>> {
            if let Some((browser, channel)) = browser.clone().zip(PlaywrightChannel::at(address)) {
                return Box::pin(async move { browser.serve(channel, stream).await });
            }
            let signal = over_budget.clone();
            let check_budget = move |bytes| {
                if bytes > budget_bytes {
                    signal.cancel();
                }
            };
            let served = over_budget.clone().run_until_cancelled_owned(
                self.proxy.serve(meter.count(stream, check_budget), None),
            );
            Box::pin(async { served.await.unwrap_or(()) })
        };
        match over_budget
            .run_until_cancelled(egress::serve(sandbox, serve, &mut JoinSet::new()))
            .await
        {
            Some(MalformedReply) => StopReason::Failed(MalformedReply::DETAIL.into()),
            None => StopReason::Limit("network_mb"),
        }
    }

    /// The first hosts that a rule has refused.
    pub fn denied(&self) -> Vec<Denial> {
        self.log.first_denials.lock().clone()
    }

    /// How many denials no audit record has counted.
    pub fn left_out(&self) -> Option<u64> {
        self.log.throttle.lock().take_left_out()
    }
}

impl TrafficLog {
    /// The request's path is a payload, because the code has chosen its words.
    fn audit(&self, request_id: &RequestId, record: Record, request: Option<&str>) {
        self.throttle.lock().enqueue(|| {
            let record = self.audit.record(request_id, record);
            match request {
                Some(request) => record.with_payload(json!({"request": request})),
                None => record,
            }
        });
    }
}

impl Observer for TrafficLog {
    fn requested(&self) {
        self.metrics.network_requests.inc();
    }

    fn used(&self, route: UsedRoute) {
        if let Some(session) = &self.session {
            self.sessions.record_route(session, route);
        }
    }

    fn denied(&self, Refusal { host, port, rule, detail, advice, request }: Refusal) -> String {
        let (rule, detail) = match self.has_network {
            true => (rule, detail),
            false => ("exec.network", "the run has no network"),
        };
        let request_id = RequestId::random();
        tracing::info!(host, port, rule, %request_id, "denied");
        self.metrics.denied(rule);
        let record = Record::NetworkDenied { host, port, rule, detail: Some(detail) };
        self.audit(&request_id, record, request);
        let mut denials = self.first_denials.lock();
        let is_same = |known: &Denial| {
            known.host == host && known.port == port && known.request.as_deref() == request
        };
        if denials.len() < MAX_DENIALS && !denials.iter().any(is_same) {
            denials.push(Denial {
                host: host.into(),
                port,
                rule,
                detail: detail.into(),
                advice: advice.filter(|_| self.has_network).map(Into::into),
                request: request.map(Into::into),
                request_id: request_id.to_string(),
            });
        }
        request_id.to_string()
    }

    fn would_stop(&self, Refusal { host, port, rule, detail, request, .. }: Refusal) {
        let record = Record::ScopeWouldStop { host, port, rule, detail };
        self.audit(&RequestId::random(), record, request);
    }

    fn failed(&self, host: &str, port: u16, detail: &str) {
        tracing::debug!(host, port, detail, "a destination could not be reached");
    }
}
