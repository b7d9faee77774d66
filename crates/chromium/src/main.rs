//! `glovebox-chromium`, as it is installed on a machine that has no server.

fn main() -> std::process::ExitCode {
    glovebox_chromium::run(rustls::crypto::ring::default_provider())
}
