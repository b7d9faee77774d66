//! A file that a profile is imported from. What is accepted can be exported and imported again.

#![no_main]

// The module is private to the `sessions` crate, which would take long to build.
#[path = "../../../crates/sessions/src/profiles/import/mod.rs"]
mod import;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(storage) = import::read(input) {
        let again = import::read(&serde_json::to_vec(&storage).unwrap()).unwrap();
        assert_eq!(again.cookies.len(), storage.cookies.len());
    }
});
