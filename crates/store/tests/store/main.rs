//! Tests the store, on real databases and real blob storage. Each case runs on both kinds of each.

#![allow(clippy::unwrap_used)]

mod blobs;
mod fleet;
mod records;
mod servers;
