//! What `glovebox selftest --report` writes: the host, its checks, its timings and the selftest.

use std::fmt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Context;
use glovebox_selftest::{Handover, Report, Subject};
use serde::Serialize;
use serde_json::Value;

use crate::data_dir::DataDir;
use crate::host::vmms;

#[derive(Serialize)]
pub struct HostReport<'a> {
    version: &'static str,
    time: jiff::Timestamp,
    processor: String,
    processors: usize,
    kernel: String,
    pub timings: Timings,
    doctor: Value,
    selftest: &'a Report,
}

/// A jail has no boot and no restore, and QEMU no restore.
#[derive(Serialize)]
pub struct Timings {
    boot_ms: Option<f64>,
    restore_ms: Option<f64>,
    handover: Handover,
}

impl<'a> HostReport<'a> {
    pub fn gather(
        subject: &Subject,
        selftest: &'a Report,
        data: &DataDir,
        config_file: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let doctor = run_doctor(subject, data, config_file)?;
        let took_ms = |name: &str| {
            let checks = doctor["checks"].as_array()?;
            checks.iter().find(|check| check["name"] == name)?["took_ms"].as_f64()
        };
        let timings = Timings {
            boot_ms: took_ms(selftest.backend()),
            restore_ms: took_ms("restore"),
            handover: glovebox_selftest::time_handover(subject)?,
        };
        Ok(Self {
            version: env!("CARGO_PKG_VERSION"),
            time: jiff::Timestamp::now(),
            processor: vmms::cpu_info("model name"),
            processors: std::thread::available_parallelism()?.get(),
            kernel: vmms::kernel_release(),
            timings,
            doctor,
            selftest,
        })
    }
}

/// `doctor` gives up root, so it runs in a process of its own. Its verdict is in its output.
fn run_doctor(
    subject: &Subject,
    data: &DataDir,
    config_file: Option<&Path>,
) -> anyhow::Result<Value> {
    let mut doctor = Command::new(subject.program);
    doctor.args(["doctor", "--json", "--data-dir"]).arg(data.path());
    doctor.env("GLOVEBOX_BACKEND", subject.backend);
    doctor.envs(config_file.map(|file| ("GLOVEBOX_CONFIG", file)));
    let output = doctor.stderr(Stdio::inherit()).output()?;
    serde_json::from_slice(&output.stdout).context("`glovebox doctor` gave no report")
}

impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(boot_ms) = self.boot_ms {
            write!(f, "A boot takes {boot_ms:.0} ms. ")?;
        }
        if let Some(restore_ms) = self.restore_ms {
            write!(f, "A restore takes {restore_ms:.1} ms. ")?;
        }
        let Handover { median_ms, slowest_ms, .. } = self.handover;
        write!(f, "A hand-over takes {median_ms:.1} ms, and the slowest took {slowest_ms:.1} ms.")
    }
}
