//! A session file's path from a client, and a download's name from a page.

#![no_main]

use std::path::{Component, Path};

use glovebox_api::FilePath;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for path in FilePath::parse(text).into_iter().chain(FilePath::for_download(text).take(2)) {
        let names: Vec<_> = Path::new(path.as_str()).components().collect();
        assert!(names.iter().all(|name| matches!(name, Component::Normal(_))), "{path}");
        assert_eq!(names.len(), path.as_str().split('/').count());
        assert_eq!(FilePath::parse(path.as_str()).unwrap(), path);
    }
    assert_eq!(FilePath::for_download(text).next().unwrap().as_str().split('/').count(), 2);
});
