//! What the workload's processes use, read from `/proc`.

use std::fs;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// `/proc` counts time in hundredths of a second.
const TICK_MS: u64 = 10;

/// The flag of a kernel thread, which a virtual machine's init sees too.
const KERNEL_THREAD: u64 = 0x0020_0000;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The processor time of all processes, including those that have ended.
    pub cpu_ms: u64,
    /// The private memory of the living processes, in KiB.
    pub memory_kb: u64,
    /// The threads of the living processes.
    pub threads: u64,
    /// The most resident memory that any one process has had.
    pub peak_kb: u64,
}

pub fn measure(pids: impl Iterator<Item = u32>) -> Usage {
    let mut usage = getrusage(UsageWho::RUSAGE_CHILDREN).map_or(Usage::default(), |ended| Usage {
        cpu_ms: (ended.user_time() + ended.system_time()).num_milliseconds() as u64,
        peak_kb: ended.max_rss() as u64,
        ..Usage::default()
    });
    for process in pids.filter_map(of_process) {
        usage.threads += process.threads;
        usage.cpu_ms += process.cpu_ms;
        usage.memory_kb += process.memory_kb;
        usage.peak_kb = usage.peak_kb.max(process.peak_kb);
    }
    usage
}

fn of_process(pid: u32) -> Option<Usage> {
    let read = |name| {
        Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{name}")).ok()?).into_owned())
    };
    let stat = read("stat")?;
    let fields: Vec<u64> =
        stat.rsplit_once(") ")?.1.split(' ').map(|n| n.parse().unwrap_or(0)).collect();
    let status = (fields.get(6)? & KERNEL_THREAD == 0).then(|| read("status"))??;
    let kb = |key| {
        let value = status.lines().find_map(|line| line.strip_prefix(key));
        value.and_then(|value| value.trim().trim_end_matches(" kB").parse().ok()).unwrap_or(0)
    };
    // The fields are the process's own time, and that of the children that it has waited for.
    let cpu_ms = fields.get(11..15)?.iter().sum::<u64>() * TICK_MS;
    let threads = *fields.get(17)?;
    Some(Usage { cpu_ms, memory_kb: kb("RssAnon:"), threads, peak_kb: kb("VmHWM:") })
}
