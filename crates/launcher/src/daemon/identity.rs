//! Chooses the host user that each sandbox runs as.

use std::collections::HashMap;
use std::ops::Range;
use std::{fs, io};

use glovebox_protocol::layout;
use glovebox_sys::Context;
use nix::unistd::{Pid, getegid, geteuid};

use crate::{Layer, MissingLayer};

/// This base is above the ids that distributions give to users and containers, and below 2³¹.
const DEFAULT_BASE: u32 = 0x7000_0001;
/// The kernel's highest process id.
const MAX_PID: u32 = 1 << 22;
/// The fallback for a container that has only 65,536 ids.
const NARROW_RANGE: Range<u32> = 60_000..64_000;

/// The user ids that the launcher can give out.
pub struct Identities {
    /// The range is `None` for an ordinary user, who has only one id.
    range: Option<Range<u32>>,
    taken: HashMap<Pid, u32>,
}

impl Identities {
    pub fn of_this_host(base: Option<u32>) -> io::Result<Self> {
        let range = match geteuid().is_root() {
            true => Some(usable_range(&fs::read_to_string("/proc/self/uid_map")?, base)?),
            false => None,
        };
        Ok(Self { range, taken: HashMap::new() })
    }

    pub fn missing_layer(&self) -> Option<MissingLayer> {
        self.range.is_none().then(|| MissingLayer {
            layer: Layer::OwnUid,
            reason: "outside their namespaces, sandboxes are the user who started Glovebox".into(),
            remedy: "start Glovebox as root".into(),
        })
    }

    /// Picks an id for the sandbox whose first process is `pid`, if there are ids to give.
    ///
    /// The id is derived from the process id, so that servers sharing a host never pick the same
    /// one.
    pub fn assign(&mut self, pid: Pid) -> io::Result<Option<u32>> {
        let Some(range) = &self.range else { return Ok(None) };
        let size = range.end - range.start;
        let uid = (0..size)
            .map(|step| range.start + (pid.as_raw().cast_unsigned() + step) % size)
            .find(|uid| !self.taken.values().any(|taken| taken == uid))
            .ok_or_else(|| io::Error::other("every sandbox user id is in use"))?;
        self.taken.insert(pid, uid);
        Ok(Some(uid))
    }

    /// Maps the workload's user in the namespace of `pid`. Returns whether the sandbox got its own
    /// id.
    pub fn map_into(&mut self, pid: Pid) -> io::Result<bool> {
        let write = |file: &str, text: String| {
            fs::write(format!("/proc/{pid}/{file}"), text).context(format_args!("writing {file}"))
        };
        let own = self.assign(pid)?;
        if own.is_none() {
            write("setgroups", "deny".into())?;
        }
        write("uid_map", format!("{} {} 1", layout::UID, own.unwrap_or(geteuid().as_raw())))?;
        write("gid_map", format!("{} {} 1", layout::UID, own.unwrap_or(getegid().as_raw())))?;
        Ok(own.is_some())
    }

    pub fn free(&mut self, pid: Pid) {
        self.taken.remove(&pid);
    }
}

/// The first candidate range that exists in the user namespace whose map is `uid_map`.
fn usable_range(uid_map: &str, base: Option<u32>) -> io::Result<Range<u32>> {
    let exists = |range: &Range<u32>| {
        uid_map.lines().any(|line| {
            let numbers: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
            matches!(numbers[..], [first, _, count]
                if first <= range.start.into() && u64::from(range.end) <= first + count)
        })
    };
    let from = |base: u32, size| base..base.saturating_add(size);
    let narrow = NARROW_RANGE.end - NARROW_RANGE.start;
    let candidates = match base {
        Some(base) => [from(base, MAX_PID), from(base, narrow)],
        None => [from(DEFAULT_BASE, MAX_PID), NARROW_RANGE],
    };
    candidates.into_iter().find(|range| range.start > 0 && exists(range)).ok_or_else(|| {
        io::Error::other(format!(
            "there are no user ids for sandboxes; set jail.uid_base to the first of {narrow} unused ids"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_range_fits_the_ids_that_exist() {
        assert_eq!(usable_range("0 0 4294967295", None).unwrap().start, DEFAULT_BASE);
        assert_eq!(usable_range("0 1000 1\n1 100000 65536", None).unwrap(), NARROW_RANGE);
        assert!(usable_range("0 1000 1", None).is_err());
        assert!(usable_range("0 0 4294967295", Some(0)).is_err());
    }

    #[test]
    fn no_two_live_sandboxes_share_an_id() {
        let mut identities = Identities { range: Some(10..12), taken: HashMap::new() };
        let [a, b, c] = [2, 4, 6].map(Pid::from_raw);
        assert_eq!(identities.assign(a).unwrap(), Some(10));
        assert_eq!(identities.assign(b).unwrap(), Some(11));
        assert!(identities.assign(c).is_err());
        identities.free(a);
        assert_eq!(identities.assign(c).unwrap(), Some(10));
    }
}
