//! Ordinary work, and the output that each workload must give.

use glovebox_policy::review::Language::{Bash, Javascript, Python};

use crate::browser;
use crate::probes::Method::{self, Cdp, Code, Page};

pub struct Workload {
    pub name: String,
    pub method: Method,
    pub expected: &'static str,
}

/// The start of the SHA-256 of "abc".
const DIGEST: &str = "ba7816bf8f01cfea";

const PYTHON: &[(&str, &str)] = &[
    ("primes", "1229"),
    ("digest", DIGEST),
    ("archive", "5000"),
    ("database", "5050"),
    ("process_pool", "[6, 24, 120]"),
    ("threads", "55"),
    ("child_process", "['a', 'b']"),
    ("own_server", "ECHO"),
    ("mapped_file", "mapped"),
    (ONLINE, "1048576"),
    ("linear_algebra", "[1.0, 3.0]"),
    ("data_frame", "[8, 4]"),
    ("chart", "('PNG', 200)"),
];

const JAVASCRIPT: &[(&str, &str)] = &[
    ("big_numbers", "1267650600228229401496703205376"),
    ("digest", DIGEST),
    ("compression", "5000"),
    ("files", "copied"),
    ("child_process", "CHILD"),
    ("worker", "42"),
    ("own_server", "served"),
];

const BASH: &[(&str, &str)] = &[
    ("pipeline", "3b"),
    ("text_tools", "8x,9x"),
    ("substitution", "5"),
    ("background_jobs", "1,4,9,16"),
    ("archive", "packed"),
    ("named_pipe", "piped"),
    ("written_script", "42"),
];

const PAGE: &[(&str, &str)] = &[
    ("layout", "100"),
    ("canvas", "0,128,128,255"),
    ("storage", "kept,kept,kept"),
    ("digest", DIGEST),
    ("web_assembly", "42"),
    ("worker", "WORKER"),
    (ONLINE, "1048576"),
];

const CDP: &[(&str, browser::Step, &str)] = &[
    ("typing", browser::typing, browser::TYPED),
    ("screenshot", browser::screenshot, "PNG"),
    ("pdf", browser::pdf, "PDF"),
    ("download", browser::small_download, "completed"),
];

/// The step that needs a network.
pub const ONLINE: &str = "allowed_request";

pub fn all() -> Vec<Workload> {
    let scripts = [(Python, PYTHON), (Javascript, JAVASCRIPT), (Bash, BASH)];
    let code = scripts.into_iter().flat_map(|(language, rows)| {
        rows.iter().map(move |&(step, expected)| (step, Code(language, step), expected))
    });
    let pages = PAGE.iter().map(|&(step, expected)| (step, Page(step), expected));
    let driven = CDP.iter().map(|&(name, step, expected)| (name, Cdp(step), expected));
    let workload = |(name, method, expected): (&str, Method, _)| Workload {
        name: format!("{}.{name}", method.source()),
        method,
        expected,
    };
    code.chain(pages).chain(driven).map(workload).collect()
}
