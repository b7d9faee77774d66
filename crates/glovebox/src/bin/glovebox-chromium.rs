//! `glovebox-chromium`, as it is built and installed beside the server.

fn main() -> std::process::ExitCode {
    glovebox_chromium::run(rustls::crypto::aws_lc_rs::default_provider())
}
