//! Remote browser isolation for browser-use agents
fn main() {}
