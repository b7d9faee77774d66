//! A tool's declaration on the first line, and a call's arguments on each of the others.

#![no_main]

use glovebox_exec::tools::Tool;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.lines();
    let declaration = lines.next().and_then(|line| serde_json::from_str(line).ok());
    let Some(Ok(tool)) = declaration.map(Tool::new) else { return };

    // A tool is stored as JSON, and checked again at the next start.
    let stored = serde_json::to_string(&tool.declaration).unwrap();
    let again = Tool::new(serde_json::from_str(&stored).unwrap()).unwrap();
    for arguments in lines.flat_map(serde_json::from_str::<Value>) {
        assert_eq!(tool.check(&arguments).is_ok(), again.check(&arguments).is_ok());
    }
});
