//! Set-up, tests and benchmarks, for people and CI alike
fn main() {}
