//! Patterns and destinations, one on each line. They are only judged, never dialled.

#![no_main]

use std::sync::Arc;

use glovebox_policy::network::{Destination, Pattern, Policy, SessionRules};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let patterns: Vec<Pattern> = input.lines().flat_map(str::parse).collect();
    for pattern in &patterns {
        assert_eq!(pattern.to_string().parse().as_ref(), Ok(pattern));
    }
    for line in input.lines() {
        let Ok(destination) = Destination::parse(line, Some(80)) else { continue };
        let spelling = destination.to_string();
        assert_eq!(Destination::parse(&spelling, None).as_ref(), Ok(&destination));

        let is_open = |allow: &[Pattern], deny: &[Pattern]| {
            let session = SessionRules { allow: allow.into(), deny: deny.into() };
            Policy::new(Arc::default(), &[], session).evaluate(&destination, &[]).is_ok()
        };
        assert!(is_open(&[], &[]) || !is_open(&patterns, &[]), "a session opened {spelling}");
        assert!(!is_open(&patterns, &[spelling.parse().unwrap()]), "{spelling} dodged its denial");
    }
});
