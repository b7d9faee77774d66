//! The viewer's files are embedded, so a change to any of them is a change to this crate.

fn main() {
    println!("cargo::rerun-if-changed=../../web-viewer");
}
