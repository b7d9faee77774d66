//! A field's name, a content type and a body, each after a line end: a request that gets a secret,
//! and a reply that is scrubbed.

#![no_main]

use glovebox_policy::secrets::{Scrubber, Secret, swap};
use serde_json::Value;

const PLACEHOLDER: &str = "{{secret:s}}";
const VALUE: &str = "the-real-value";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(3, |&byte| byte == b'\n');
    let mut text = || String::from_utf8_lossy(parts.next().unwrap_or_default());
    let name = text();
    let kind = text();
    let body = parts.next().unwrap_or_default();
    swap::in_header(body, PLACEHOLDER, VALUE);
    check_swap(&name, &kind, body);
    check_scrub(body, name.len() + 1);
});

/// Another parser must find the value in the bound field, if anywhere.
fn check_swap(name: &str, kind: &str, body: &[u8]) {
    let value = format!("{VALUE}-{}", "é".repeat(body.len()));
    let Some(new) = swap::in_body(kind, body, name, PLACEHOLDER, &value) else { return };
    if kind == "application/json" {
        let root: Value = serde_json::from_slice(&new).expect("it is still JSON");
        let nested = name.split('.').fold(&root, |outer, key| &outer[key]);
        assert!(root[name] == value || *nested == value, "it went into another field");
    } else if kind == "application/x-www-form-urlencoded" {
        let holders = url::form_urlencoded::parse(&new).filter(|(_, held)| held.contains(&value));
        assert_eq!(holders.map(|(key, _)| key).collect::<Vec<_>>(), [name]);
    }
}

fn check_scrub(body: &[u8], chunk: usize) {
    let scrubber = Scrubber::new([("s", &Secret::new(VALUE.into()).unwrap())]).unwrap();
    let mut clean = Vec::new();
    let mut held = Vec::new();
    for part in body.chunks(chunk) {
        held.extend(part);
        clean.extend(scrubber.scrub_chunk(&mut held));
    }
    clean.extend(scrubber.scrub_remainder(&held));
    assert!(!String::from_utf8_lossy(&clean).contains(VALUE), "the value got through");
}
