//! `glovebox-chromium`, as it is installed on a machine that has no server.

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but compiles far sooner")]
fn main() -> std::process::ExitCode {
    glovebox_chromium::run(rustls::crypto::ring::default_provider())
}
