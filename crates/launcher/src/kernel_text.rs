//! Reads numbers from the text files of `/proc` and of cgroups.

/// The number that follows `key` on a line of `text`, as in `/proc/meminfo` or `memory.stat`.
pub fn field(text: &str, key: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}
