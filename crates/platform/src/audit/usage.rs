//! The curve of a sandbox's processor, memory and network use, by the host's counters.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use glovebox_api::UsageSamples;
use glovebox_sandbox::{Sandbox, Stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::io::{InspectReader, InspectWriter};

/// With this many points, every other one is dropped and readings come half as often.
const MAX_POINTS: usize = 64;

#[derive(Clone, Copy)]
struct Point {
    t_ms: u64,
    cpu_ms: Option<u64>,
    memory_kb: Option<u64>,
    sent_bytes: u64,
    received_bytes: u64,
}

/// The points that a [`Meter`] has read. Clones share them, so that other tasks can read them too.
#[derive(Clone, Default)]
pub struct UsageCurve(Arc<Mutex<Vec<Point>>>);

impl UsageCurve {
    /// The points so far.
    pub fn samples(&self) -> UsageSamples {
        let points = self.0.lock();
        UsageSamples {
            t_ms: points.iter().map(|point| point.t_ms).collect(),
            cpu_ms: points.iter().map(|point| point.cpu_ms).collect(),
            memory_kb: points.iter().map(|point| point.memory_kb).collect(),
            sent_bytes: points.iter().map(|point| point.sent_bytes).collect(),
            received_bytes: points.iter().map(|point| point.received_bytes).collect(),
        }
    }

    /// The `t_ms` of the latest point.
    pub fn latest_ms(&self) -> Option<u64> {
        self.0.lock().last().map(|point| point.t_ms)
    }
}

/// Measures one session's or run's use from the moment that it is made.
pub struct Meter {
    started: Instant,
    /// The present sandbox's processor time when it was first read, and that of earlier ones.
    cpu_before: u64,
    cpu_earlier: u64,
    /// What the sandbox has sent to the proxy, and received from it.
    traffic: Arc<[AtomicU64; 2]>,
    curve: UsageCurve,
}

impl Meter {
    /// Starts measuring `sandbox`.
    pub fn new(sandbox: &dyn Sandbox) -> Self {
        Self::with_curve(sandbox, UsageCurve::default())
    }

    /// Starts measuring `sandbox`, and adds the points to `curve`.
    pub fn with_curve(sandbox: &dyn Sandbox, curve: UsageCurve) -> Self {
        Self {
            started: Instant::now(),
            cpu_before: sandbox.usage().cpu_ms.unwrap_or(0),
            cpu_earlier: 0,
            traffic: Arc::default(),
            curve,
        }
    }

    /// Continues the same curve in another sandbox.
    pub fn move_to(&mut self, sandbox: &dyn Sandbox) {
        self.cpu_earlier = self.curve.0.lock().last().and_then(|point| point.cpu_ms).unwrap_or(0);
        self.cpu_before = sandbox.usage().cpu_ms.unwrap_or(0);
    }

    /// Counts a connection's bytes, and tells `moved` the sum of all so far.
    pub fn count<Moved>(&self, stream: Box<dyn Stream>, moved: Moved) -> impl Stream + use<Moved>
    where
        Moved: Fn(u64) + Clone + Send + Unpin,
    {
        let way = |index: usize| {
            let traffic = Arc::clone(&self.traffic);
            let moved = moved.clone();
            move |bytes: &[u8]| {
                traffic[index].fetch_add(bytes.len() as u64, Relaxed);
                moved(traffic.iter().map(|count| count.load(Relaxed)).sum());
            }
        };
        InspectReader::new(InspectWriter::new(stream, way(1)), way(0))
    }

    /// Adds points for ever, at intervals that start as `every` and grow.
    pub async fn follow(&self, sandbox: &dyn Sandbox, mut every: Duration) -> Infallible {
        loop {
            sleep(every).await;
            self.read(sandbox);
            let mut points = self.curve.0.lock();
            if points.len() >= MAX_POINTS {
                *points = points.iter().copied().skip(1).step_by(2).collect();
                every *= 2;
            }
        }
    }

    /// Adds a point. The last must be read before the sandbox is destroyed.
    pub fn read(&self, sandbox: &dyn Sandbox) {
        let usage = sandbox.usage();
        let [sent, received] = &*self.traffic;
        let used = |total: u64| self.cpu_earlier + total.saturating_sub(self.cpu_before);
        self.curve.0.lock().push(Point {
            t_ms: self.started.elapsed().as_millis() as u64,
            cpu_ms: usage.cpu_ms.map(used),
            memory_kb: usage.memory_bytes.map(|bytes| bytes >> 10),
            sent_bytes: sent.load(Relaxed),
            received_bytes: received.load(Relaxed),
        });
    }

    /// The points so far, as the `usage` of an audit record.
    pub fn curve(&self) -> Value {
        json!(self.curve.samples())
    }
}
