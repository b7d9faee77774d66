//! Code, as the review reads it in each language.

#![no_main]

use glovebox_policy::review::{Language, review};

libfuzzer_sys::fuzz_target!(|code: &str| {
    for language in [Language::Python, Language::Javascript, Language::Bash] {
        for finding in review(language, code) {
            assert!((1..=code.split('\n').count()).contains(&finding.line), "{finding:?}");
        }
    }
});
