//! The first step of every process that the launcher starts.

use std::fs::{self, File};
use std::io::{self, Write};

use glovebox_sys::{Channel, Context};
use serde::de::DeserializeOwned;

use crate::codec::decode;

/// This margin makes the kernel kill a sandbox before the server when it runs out of memory. It is
/// below the 300 that Chromium gives its renderers, so that a page is killed before its browser.
const OOM_SCORE_ABOVE_SERVER: i32 = 200;
const MAX_OOM_SCORE: i32 = 1000;
const OOM_SCORE_FILE: &str = "/proc/self/oom_score_adj";

/// Reads the specification of a process that the launcher has started, and joins the cgroups that
/// come with it. Every such process calls this first.
pub fn receive_spec<T: DeserializeOwned>(channel: &Channel) -> io::Result<T> {
    let packet = channel.receive()?;
    let spec = decode(&packet)?;
    for join_file in packet.into_iter().flat_map(|packet| packet.descriptors) {
        File::from(join_file).write_all(b"0").context("joining a cgroup")?;
    }
    // A container's runtime may have given the server a high score already.
    let inherited = fs::read_to_string(OOM_SCORE_FILE).unwrap_or_default();
    let score = inherited.trim().parse().unwrap_or(0).max(0) + OOM_SCORE_ABOVE_SERVER;
    let _ = fs::write(OOM_SCORE_FILE, score.min(MAX_OOM_SCORE).to_string());
    Ok(spec)
}
