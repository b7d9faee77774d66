//! How much memory all sandboxes may hold together, on this host or in this container.

use std::{fs, io};

use glovebox_sys::Context;
use serde::{Deserialize, Serialize};

use crate::cgroup::MemoryCgroup;
use crate::kernel_text::field;

/// The default reserve is an eighth of all memory, within these bounds.
const MIN_RESERVE: u64 = 128 << 20;
const MAX_RESERVE: u64 = 1 << 30;

/// How far sandboxes may pass the operator's total before the kernel steps in. The launcher should
/// act first, because it kills the sandbox that has grown, and the kernel any large process.
const KERNEL_MARGIN: u64 = 256 << 20;

/// The operator's settings for the memory of all sandboxes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// The most bytes that sandboxes may hold together, if that is less than the host can give.
    pub total_bytes: Option<u64>,
    /// The bytes that stay available for the server and other programs, instead of the default.
    pub reserve_bytes: Option<u64>,
}

pub struct Budget {
    total: u64,
    reserve: u64,
    /// All memory of the host, or of the tightest cgroup around the sandboxes.
    capacity: u64,
    /// The cgroups around the sandboxes, any of which may have a limit.
    enclosing: Vec<MemoryCgroup>,
}

/// The outcome of one check. At most one of the two figures is above zero.
#[derive(Debug, PartialEq, Eq)]
pub struct Balance {
    /// The bytes that new sandboxes may take.
    pub spare: u64,
    /// The bytes that sandboxes must give back.
    pub excess: u64,
}

impl Budget {
    pub fn new(settings: Settings, enclosing: Vec<MemoryCgroup>) -> io::Result<Self> {
        let limits = enclosing.iter().filter_map(MemoryCgroup::limit);
        let capacity = limits.fold(meminfo("MemTotal:")?, u64::min);
        let default_reserve = (capacity / 8).clamp(MIN_RESERVE, MAX_RESERVE);
        Ok(Self {
            total: settings.total_bytes.unwrap_or(capacity),
            reserve: settings.reserve_bytes.unwrap_or(default_reserve),
            capacity,
            enclosing,
        })
    }

    /// The limit for the cgroup of all sandboxes, which holds even between two checks.
    pub fn kernel_limit(&self) -> u64 {
        self.capacity.saturating_sub(self.reserve / 2).min(self.total + KERNEL_MARGIN)
    }

    /// The bytes that can still be taken before the kernel has to kill something.
    pub fn available(&self) -> io::Result<u64> {
        let left_in = |cgroup: &MemoryCgroup| Some(cgroup.limit()?.saturating_sub(cgroup.held()?));
        Ok(self.enclosing.iter().filter_map(left_in).fold(meminfo("MemAvailable:")?, u64::min))
    }

    /// New work stops at the reserve. Running sandboxes may use half of it before one is killed.
    pub fn balance(&self, available: u64, held: u64) -> Balance {
        let spare_on_host = available.saturating_sub(self.reserve);
        let excess_on_host = (self.reserve / 2).saturating_sub(available);
        Balance {
            spare: spare_on_host.min(self.total.saturating_sub(held)),
            excess: excess_on_host.max(held.saturating_sub(self.total)),
        }
    }
}

fn meminfo(key: &str) -> io::Result<u64> {
    let text = fs::read_to_string("/proc/meminfo").context("/proc/meminfo")?;
    let kib = field(&text, key).ok_or_else(|| io::Error::other(format!("meminfo lacks {key}")))?;
    Ok(kib << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_work_stops_before_anything_is_killed() {
        let budget = Budget { total: 500, reserve: 100, capacity: 1000, enclosing: Vec::new() };
        assert_eq!(budget.balance(900, 100), Balance { spare: 400, excess: 0 });
        assert_eq!(budget.balance(130, 100), Balance { spare: 30, excess: 0 });
        assert_eq!(budget.balance(70, 100), Balance { spare: 0, excess: 0 });
        assert_eq!(budget.balance(40, 100), Balance { spare: 0, excess: 10 });
        assert_eq!(budget.balance(400, 520), Balance { spare: 0, excess: 20 });
    }
}
