//! Defines each language's program, runner and variables.

use glovebox_policy::review::Language;
use glovebox_protocol::layout::PlaywrightChannel;
use glovebox_protocol::{GuestFile, Launch, layout};

/// Where a runner and its modules are, below the home folder.
pub const FOLDER: &str = ".glovebox";

/// Certificate authorities, in PEM.
#[derive(Debug, Default)]
pub struct TrustedCertificates {
    /// The host's own authorities.
    pub roots: String,
    /// The operator's authorities, and the proxy's.
    pub added: String,
}

/// Returns where `language`'s interpreter is, in the image and on any usual host.
pub fn program(language: Language) -> &'static str {
    match language {
        Language::Python => "/usr/bin/python3",
        Language::Javascript => "/usr/bin/node",
        Language::Bash => "/bin/bash",
    }
}

/// Describes how to start an interpreter. With `preload`, the runner first imports the libraries
/// that are slow to.
pub fn launch(language: Language, preload: bool, trust: &TrustedCertificates) -> Launch {
    let (flags, files): (&[&str], &[(&str, &str)]) = match language {
        // Python runs unbuffered, so that a run that is killed has lost none of its output.
        Language::Python => (
            &["-u"],
            &[
                ("runner.py", include_str!("../runners/runner.py")),
                ("glovebox.py", include_str!("../runners/glovebox.py")),
                ("glovebox_display.py", include_str!("../runners/glovebox_display.py")),
                ("glovebox_json.py", include_str!("../runners/glovebox_json.py")),
                ("glovebox_plots.py", include_str!("../runners/glovebox_plots.py")),
            ],
        ),
        Language::Javascript => (
            &["--no-warnings"],
            &[
                ("runner.cjs", include_str!("../runners/runner.cjs")),
                ("json.cjs", include_str!("../runners/json.cjs")),
                ("proxy.cjs", include_str!("../runners/proxy.cjs")),
                ("glovebox.js", include_str!("../runners/glovebox.js")),
                ("playwright.cjs", include_str!("../runners/playwright.cjs")),
                ("remote_browser.cjs", include_str!("../runners/remote_browser.cjs")),
                ("remote_files.cjs", include_str!("../runners/remote_files.cjs")),
            ],
        ),
        Language::Bash => (&[], &[("runner.sh", include_str!("../runners/runner.sh"))]),
    };
    let runner = format!("{}/{FOLDER}/{}", layout::HOME, files[0].0);
    let words = flags.iter().copied().chain([runner.as_str()]).chain(preload.then_some("preload"));
    let file = |(name, text): &(&str, &str)| GuestFile {
        path: format!("{FOLDER}/{name}"),
        content: text.as_bytes().into(),
    };
    let all = [trust.roots.as_str(), &trust.added].concat();
    let authorities = [("authorities.pem", all.as_str()), ("added.pem", &trust.added)];
    Launch {
        program: program(language).into(),
        args: words.map(Into::into).collect(),
        files: files.iter().chain(&authorities).map(file).collect(),
    }
}

pub fn environment(cpus: u32, key: &[u8]) -> Vec<(String, String)> {
    let modules = format!("{}/{FOLDER}", layout::HOME);
    let proxy = format!("http://127.0.0.1:{}", layout::PROXY_PORT);
    let address = |channel: PlaywrightChannel| channel.address().proxy_server();
    let groups: [(&[&str], &str); 15] = [
        (
            &["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"],
            &format!("{modules}/authorities.pem"),
        ),
        (&["NODE_EXTRA_CA_CERTS"], &format!("{modules}/added.pem")),
        (&["USER", "LOGNAME"], "agent"),
        (&["PYTHONPATH", "NODE_PATH"], &modules),
        (&["PYTHONDONTWRITEBYTECODE", "NODE_USE_ENV_PROXY"], "1"),
        (&["MPLBACKEND"], "module://glovebox_plots"),
        (&["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], &proxy),
        // Libraries would start a thread for each of the host's CPUs, and run into the limit.
        (&["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "PYTHON_CPU_COUNT"], &cpus.to_string()),
        (&["GLOVEBOX_HOST_SOCKET"], layout::HOST_SOCKET),
        (&["GLOVEBOX_HOST_KEY"], &hex::encode(key)),
        (&["GLOVEBOX_BROWSER_CHANNEL"], &address(PlaywrightChannel::Browser)),
        (&["GLOVEBOX_PROXY_CHANNEL"], &address(PlaywrightChannel::Proxy)),
        (&["GLOVEBOX_FILES_CHANNEL"], &address(PlaywrightChannel::Files)),
        (&["GLOVEBOX_CLIENT_CHANNEL"], &address(PlaywrightChannel::Client)),
        (&["TZ"], "UTC"),
    ];
    let each = groups.iter().flat_map(|(names, value)| {
        names.iter().map(move |name| (name.to_string(), value.to_string()))
    });
    each.collect()
}
