//! One run's way out: the proxy, within a budget of bytes.

use std::sync::{Arc, Mutex};

use glovebox_egress::{Observer, Proxy, Terms};
use glovebox_exec::Stop;
use glovebox_policy::network::SessionRules;
use glovebox_sandbox::Sandbox;
use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Order;
use crate::audit::{Meter, Scribe, Throttle};
use crate::metrics::Metrics;
use crate::model::Denial;
use crate::secrets::Wallet;
use crate::service::Inner;
use crate::session::serve_egress;
use crate::{RequestId, lock};

/// How many denied hosts a result names.
const MAX_DENIALS: usize = 20;

pub struct Network {
    proxy: Proxy,
    witness: Arc<Witness>,
}

struct Witness {
    /// `None` for a run that has no network.
    budget: Option<u64>,
    denials: Mutex<Vec<Denial>>,
    scribe: Scribe,
    throttle: Mutex<Throttle>,
    metrics: Metrics,
}

impl Network {
    /// The run's grants of secrets end when this is dropped.
    pub fn new(service: &Inner, order: &Order, scribe: &Scribe) -> Self {
        let nothing =
            || SessionRules { allow: Vec::new(), deny: "*".parse().into_iter().collect() };
        let budget =
            order.network.as_ref().map(|_| u64::from(order.terms.recipe.tier.network_mb) << 20);
        let (tenant, metrics, (denials, throttle)) =
            (&order.who.key.tenant, &service.metrics, Default::default());
        let wanted = (Arc::clone(tenant), order.secrets.clone());
        let wallet =
            Wallet::new(Arc::clone(&service.safe), wanted, scribe.clone(), metrics.clone(), None);
        let rules = order.network.clone().unwrap_or_else(nothing);
        let terms = Terms { operator: tenant.network.subscribe(), rules, secrets: wallet.if_any() };
        let witness = Arc::new(Witness {
            budget,
            denials,
            scribe: scribe.clone(),
            throttle,
            metrics: metrics.clone(),
        });
        Self { proxy: service.egress.proxy(terms, witness.clone()), witness }
    }

    /// Serves until the run must be stopped. Dropping the future closes every connection.
    pub async fn serve(&self, sandbox: &dyn Sandbox, meter: &Meter) -> Stop {
        let (spent, budget) = (CancellationToken::new(), self.witness.budget.unwrap_or(u64::MAX));
        let serve = |stream| {
            let signal = spent.clone();
            let moved = move |bytes| {
                if bytes > budget {
                    signal.cancel();
                }
            };
            let served = spent
                .clone()
                .run_until_cancelled_owned(self.proxy.serve(meter.count(stream, moved)));
            async { served.await.unwrap_or(()) }
        };
        match spent.run_until_cancelled(serve_egress(sandbox, serve, &mut JoinSet::new())).await {
            Some(end) => Stop::Failed(end.detail),
            None => Stop::Limit("network_mb"),
        }
    }

    pub fn denied(&self) -> Vec<Denial> {
        lock(&self.witness.denials).clone()
    }

    /// How many denials no audit record has counted.
    pub fn left_out(&self) -> Option<u64> {
        lock(&self.witness.throttle).take_left_out()
    }
}

impl Observer for Witness {
    fn requested(&self) {
        self.metrics.network_requests.inc();
    }

    fn denied(&self, host: &str, port: u16, rule: &'static str, _: &str) -> String {
        let (rule, id) = (self.budget.map_or("exec.network", |_| rule), RequestId::random());
        let (request_id, fields) =
            (id.to_string(), json!({"host": host, "port": port, "rule": rule}));
        tracing::info!(host, port, rule, request_id, "denied");
        self.metrics.denied(rule);
        lock(&self.throttle).note(|| self.scribe.draft("network_denied", &id, fields));
        let mut denials = lock(&self.denials);
        if denials.len() < MAX_DENIALS
            && denials.iter().all(|known| (&*known.host, known.port) != (host, port))
        {
            denials.push(Denial { host: host.into(), port, rule, request_id: request_id.clone() });
        }
        request_id
    }

    fn failed(&self, host: &str, port: u16, detail: &str) {
        tracing::debug!(host, port, detail, "a destination could not be reached");
    }
}
