//! Reading and writing text the same way everywhere.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;

/// The largest file that is read, in bytes. A bundle of every public authority is a quarter of it.
const MAX_FILE: u64 = 1 << 20;

/// Reads a small text file, however it was saved: without a byte order mark, and with `\n`.
pub fn read(path: &Path) -> anyhow::Result<String> {
    (|| read_from(File::open(path)?))().with_context(|| path.display().to_string())
}

/// Like [`read`], for a source that is open already.
pub fn read_from(source: impl Read) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE, "it is over the limit of 1 MiB");
    let text = decode(bytes).context("it is not text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Replaces control characters, so that what a page or a program wrote cannot steer the terminal.
pub fn escape_controls(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// Windows PowerShell writes UTF-16 with a byte order mark.
fn decode(bytes: Vec<u8>) -> Option<String> {
    let unit: fn([u8; 2]) -> u16 = match bytes.as_chunks() {
        ([[0xff, 0xfe], ..], []) => u16::from_le_bytes,
        ([[0xfe, 0xff], ..], []) => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).ok(),
    };
    char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).map(Result::ok).collect()
}

/// Prints a line. Unlike `println!`, it does not panic when nobody reads.
pub fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// Copies `source` to standard output.
pub fn print_bytes(mut source: impl Read) -> io::Result<()> {
    io::copy(&mut source, &mut io::stdout()).map(drop)
}

/// A value of the API's as a table shows it.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// These fields of each of the API's `items`, as a table under their names.
pub fn listing<'a>(columns: &[&str], items: impl IntoIterator<Item = &'a Value>) -> String {
    let row = |item: &Value| columns.iter().map(|name| cell(&item[name])).collect();
    let mut rows: Vec<Vec<_>> = vec![columns.iter().map(|name| name.to_uppercase()).collect()];
    rows.extend(items.into_iter().map(row));
    escape_controls(&table(&rows))
}

/// Lines up `rows` in columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.len())).max();
    let line = |row: &Vec<String>| {
        let pad = |(column, cell)| format!("{cell:0$}", width(column).unwrap_or(0));
        row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
