//! Logs the host's free memory and disk while an emulated host runs. Each line is synced, so that the
//! log still tells what happened if the host itself goes down.

use std::fs::{self, File};
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use crate::run::{Run, root, tool};

const INTERVAL: Duration = Duration::from_secs(10);

/// The log is written until this is dropped.
pub struct HeadroomLog {
    _stop: Sender<()>,
}

impl HeadroomLog {
    pub fn start(what: &str) -> anyhow::Result<Self> {
        let path = root().join("target/lab-headroom.log");
        let mut file = File::options().create(true).append(true).open(path)?;
        writeln!(file, "+ {what}")?;
        let (_stop, stopped) = mpsc::channel();
        let started = Instant::now();
        std::thread::spawn(move || -> anyhow::Result<()> {
            loop {
                writeln!(file, "{} s: {}", started.elapsed().as_secs(), measure()?)?;
                file.sync_data()?;
                if stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return Ok(());
                }
            }
        });
        Ok(Self { _stop })
    }
}

fn measure() -> anyhow::Result<String> {
    let memory = fs::read_to_string("/proc/meminfo")?;
    let memory = memory.lines().find_map(|line| line.strip_prefix("MemAvailable:"));
    let disk = tool("df --output=avail --block-size=1K target").read()?;
    let disk = disk.lines().last();
    let [memory, disk] = [memory, disk].map(|text| text.unwrap_or_default().trim());
    Ok(format!("{memory} of memory and {disk} kB of disk are free"))
}
