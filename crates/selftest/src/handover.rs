//! Times how long a server takes to hand a warm browser to a new session.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;
use glovebox_api::NewSession;
use glovebox_client::Client;
use serde::Serialize;

use crate::server::Server;
use crate::{Subject, settings};

const SAMPLES: usize = 21;

/// An emulated machine takes minutes to start, and its times say little.
const EMULATED_SAMPLES: usize = 1;

const REFILL_TIMEOUT: Duration = Duration::from_secs(900);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The times of `POST /v1/sessions` with a warm pool.
#[derive(Serialize)]
pub struct Handover {
    samples: usize,
    /// The median time.
    pub median_ms: f64,
    /// The longest time.
    pub slowest_ms: f64,
}

/// Starts a server like `subject` with one warm browser, and takes that browser again and again.
pub fn time_handover(subject: &Subject) -> anyhow::Result<Handover> {
    let mut settings = settings::without_probes(subject)?;
    settings::set(&mut settings, "sessions.pool", 1)?;
    let (client, _server) = Server::start(subject, &settings)?;
    let samples = if client.status()?["emulated"] == true { EMULATED_SAMPLES } else { SAMPLES };
    let mut times = Vec::new();
    for _ in 0..samples {
        wait_until_warm(&client)?;
        let started = Instant::now();
        let session = client.create_session(&NewSession::default())?;
        times.push(started.elapsed());
        client.end_session(session.into_json()["id"].as_str().unwrap_or_default())?;
    }
    times.sort();
    let milliseconds = |index: usize| times[index].as_micros() as f64 / 1000.0;
    Ok(Handover {
        samples,
        median_ms: milliseconds(samples / 2),
        slowest_ms: milliseconds(samples - 1),
    })
}

fn wait_until_warm(client: &Client) -> anyhow::Result<()> {
    let deadline = Instant::now() + REFILL_TIMEOUT;
    while client.status()?["pool_ready"] == 0 {
        ensure!(Instant::now() < deadline, "the pool was not refilled");
        sleep(POLL_INTERVAL);
    }
    Ok(())
}
