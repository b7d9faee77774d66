//! What a cgroup has counted, in files that any user may read.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Controller, Node};
use crate::{LimitHits, Usage};

/// The files that hold a cgroup's counters. Each is `None` on a host that does not count it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    memory_kills: Option<Counter>,
    /// How often version 2 found no memory within the group's own limit.
    own_shortages: Option<Counter>,
    /// Version 1 has no such count, so the peak is compared with the limit.
    memory_peak: Option<Counter>,
    memory_limit: Option<Counter>,
    refused_processes: Option<Counter>,
    memory_bytes: Option<Counter>,
    cpu_ns: Option<Counter>,
    cpu_us: Option<Counter>,
}

/// The number that follows `key` on a line of `file`.
#[derive(Debug, Serialize, Deserialize)]
struct Counter {
    file: PathBuf,
    key: String,
}

impl Counters {
    pub(super) fn of(nodes: &[Node]) -> Self {
        let with = |wanted| nodes.iter().find(|node| node.controllers.contains(&wanted));
        let at = |node: Option<&Node>, file, key: &str| {
            node.map(|node| Counter { file: node.path.join(file), key: key.into() })
        };
        let memory = with(Controller::Memory);
        let (events, current) = match memory.is_some_and(|node| node.unified) {
            true => ("memory.events", "memory.current"),
            false => ("memory.oom_control", "memory.usage_in_bytes"),
        };
        Self {
            memory_kills: at(memory, events, "oom_kill "),
            own_shortages: at(memory, "memory.events", "oom "),
            memory_peak: at(memory, "memory.max_usage_in_bytes", ""),
            memory_limit: at(memory, "memory.limit_in_bytes", ""),
            refused_processes: at(with(Controller::Pids), "pids.events", "max "),
            memory_bytes: at(memory, current, ""),
            cpu_ns: at(with(Controller::CpuAccount), "cpuacct.usage", ""),
            cpu_us: at(nodes.iter().find(|node| node.unified), "cpu.stat", "usage_usec "),
        }
    }

    /// Reads how often each limit was enforced. A limit that is missing counts as zero.
    pub fn limit_hits(&self) -> LimitHits {
        let kills = read(&self.memory_kills).unwrap_or(0);
        let processes = read(&self.refused_processes).unwrap_or(0);
        // The kernel counts a kill in the victim's cgroup, whichever limit it was for.
        if kills > 0 && self.stayed_below_memory_limit() == Some(true) {
            LimitHits { memory: 0, host_memory: kills, processes }
        } else {
            LimitHits { memory: kills, host_memory: 0, processes }
        }
    }

    fn stayed_below_memory_limit(&self) -> Option<bool> {
        match read(&self.own_shortages) {
            Some(shortages) => Some(shortages == 0),
            None => Some(read(&self.memory_peak)? < read(&self.memory_limit)? / 10 * 9),
        }
    }

    /// Reads the processor time and the memory in use.
    pub fn usage(&self) -> Usage {
        let cpu_us = read(&self.cpu_us).or_else(|| Some(read(&self.cpu_ns)? / 1000));
        Usage { cpu_ms: cpu_us.map(|us| us / 1000), memory_bytes: read(&self.memory_bytes) }
    }
}

fn read(counter: &Option<Counter>) -> Option<u64> {
    let Counter { file, key } = counter.as_ref()?;
    fs::read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix(key)?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::Controller::{Cpu, CpuAccount, Memory};
    use super::*;

    fn usage(unified: bool, controllers: &[Controller], files: &[(&str, &str)]) -> Usage {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        let node = Node { path: folder.path().into(), unified, controllers: controllers.into() };
        Counters::of(&[node]).usage()
    }

    #[test]
    fn both_versions_give_the_same_units() {
        let expected = Usage { cpu_ms: Some(1500), memory_bytes: Some(4096) };
        let old = [("cpuacct.usage", "1500999999\n"), ("memory.usage_in_bytes", "4096\n")];
        assert_eq!(usage(false, &[Memory, CpuAccount], &old), expected);
        let new = [("cpu.stat", "usage_usec 1500999\nuser_usec 7\n"), ("memory.current", "4096\n")];
        assert_eq!(usage(true, &[Memory], &new), expected);
    }

    #[test]
    fn a_kill_below_the_groups_own_limit_is_put_down_to_the_host() {
        let folder = tempfile::tempdir().unwrap();
        let node = Node { path: folder.path().into(), unified: true, controllers: vec![Memory] };
        let counters = Counters::of(&[node]);
        fs::write(folder.path().join("memory.events"), "oom 0\noom_kill 1\n").unwrap();
        assert_eq!(counters.limit_hits(), LimitHits { host_memory: 1, ..LimitHits::default() });
        fs::write(folder.path().join("memory.events"), "oom 1\noom_kill 1\n").unwrap();
        assert_eq!(counters.limit_hits(), LimitHits { memory: 1, ..LimitHits::default() });
    }

    #[test]
    fn a_figure_that_is_not_counted_is_absent_and_no_missing_layer() {
        let files = [("cpu.stat", "nr_periods 3\n"), ("memory.usage_in_bytes", "1\n")];
        let expected = Usage { cpu_ms: None, memory_bytes: Some(1) };
        assert_eq!(usage(false, &[Memory, Cpu], &files), expected);
        assert_eq!(usage(true, &[Memory, Cpu], &[]), Usage::default());
        assert_eq!(CpuAccount.layer(), None);
    }
}
