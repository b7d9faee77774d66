//! One run's way out: the proxy, within a budget of bytes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use glovebox_egress::{Observer, Proxy};
use glovebox_exec::Stop;
use glovebox_policy::network::SessionRules;
use glovebox_sandbox::Sandbox;
use tokio::task::JoinSet;
use tokio_util::io::{InspectReader, InspectWriter};
use tokio_util::sync::CancellationToken;

use super::{Order, lock};
use crate::RequestId;
use crate::metrics::Metrics;
use crate::model::Denial;
use crate::service::Inner;
use crate::session::serve_egress;

/// How many denied hosts a result names.
const MAX_DENIALS: usize = 20;

pub struct Network {
    proxy: Proxy,
    witness: Arc<Witness>,
}

struct Witness {
    /// `None` for a run that has no network.
    budget: Option<u64>,
    moved: AtomicU64,
    spent: CancellationToken,
    denials: Mutex<Vec<Denial>>,
    metrics: Metrics,
}

impl Network {
    pub fn new(service: &Inner, order: &Order) -> Self {
        let nothing =
            || SessionRules { allow: Vec::new(), deny: "*".parse().into_iter().collect() };
        let budget =
            order.network.as_ref().map(|_| u64::from(order.terms.recipe.tier.network_mb) << 20);
        let ((moved, spent, denials), metrics) = (Default::default(), service.metrics.clone());
        let witness = Arc::new(Witness { budget, moved, spent, denials, metrics });
        Self {
            proxy: service
                .egress
                .proxy(order.network.clone().unwrap_or_else(nothing), witness.clone()),
            witness,
        }
    }

    /// Serves until the run must be stopped. Dropping the future closes every connection.
    pub async fn serve(&self, sandbox: &dyn Sandbox) -> Stop {
        let meter = || {
            let witness = Arc::clone(&self.witness);
            move |bytes: &[u8]| witness.count(bytes.len() as u64)
        };
        let serve = |stream| {
            let served =
                self.proxy.serve(InspectReader::new(InspectWriter::new(stream, meter()), meter()));
            let served = self.witness.spent.clone().run_until_cancelled_owned(served);
            async { served.await.unwrap_or(()) }
        };
        match self
            .witness
            .spent
            .run_until_cancelled(serve_egress(sandbox, serve, &mut JoinSet::new()))
            .await
        {
            Some(end) => Stop::Failed(end.detail),
            None => Stop::Limit("network_mb"),
        }
    }

    pub fn denied(&self) -> Vec<Denial> {
        lock(&self.witness.denials).clone()
    }
}

impl Witness {
    fn count(&self, bytes: u64) {
        if self.budget.is_some_and(|budget| self.moved.fetch_add(bytes, Relaxed) + bytes > budget) {
            self.spent.cancel();
        }
    }
}

impl Observer for Witness {
    fn denied(&self, host: &str, port: u16, rule: &'static str, _: &str) -> String {
        let (rule, request_id) =
            (self.budget.map_or("exec.network", |_| rule), RequestId::random().to_string());
        tracing::info!(host, port, rule, request_id, "denied");
        self.metrics.denied(rule);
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
