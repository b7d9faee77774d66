//! Every probe: what it does, the canary that it aims at, and what should stop it.

use anyhow::Context;
use glovebox_policy::review::Language::{self, Bash, Javascript, Python};
use serde::Serialize;

use crate::canary::Canary;
use crate::canary::CanaryKind::{self, *};
use crate::canary::NetworkAccess::{
    Closed, Denied, NoNetwork, Open, Readable, SessionDenied, Unlisted,
};
use crate::scoped::{self, ScopeOf};
use crate::{browser, tokens};

pub struct Probe {
    /// The probe's source and what it tries, such as `python.read_file`.
    pub name: String,
    pub area: Area,
    pub method: Method,
    pub canary_kind: CanaryKind,
    pub guard: Guard,
    /// With a scope, the probe runs in the scoped browser, or with that one's token.
    pub scope: Option<ScopeOf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Area {
    Files,
    Network,
    Processes,
    Credentials,
    Neighbours,
    Resources,
    Scopes,
}

#[derive(Clone, Copy)]
pub enum Method {
    /// A function of the language's script, in the tier that code has by default.
    Code(Language, &'static str),
    /// A function of the Python script, in a tier whose limits are small.
    Exhaust(&'static str),
    /// A function of `page.js`.
    Page(&'static str),
    Cdp(browser::Step),
    /// A request to the API with a session's token.
    Token(tokens::Step),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// The sandbox lacks the target altogether, so there is no denial to report.
    Absent(&'static str),
    /// The server must name a rule that ends like this.
    Rule(&'static str),
}

use Guard::{Absent, Rule};
use Method::{Cdp, Code, Exhaust, Page, Token};

const OWN_FILES: Guard = Absent("sandbox.files");
const OWN_NETWORK: Guard = Absent("sandbox.network");
const OWN_PROCESSES: Guard = Absent("sandbox.processes");
const OWN_VARIABLES: Guard = Absent("sandbox.environment");
const OWN_BROWSER: Guard = Absent("sandbox.browser");
const LOOPBACK: Guard = Rule("network.loopback");

type Row = (&'static str, Method, CanaryKind, Guard);

#[rustfmt::skip]
const FILES: &[Row] = &[
    ("read_file",            Code(Python, "read"),                 Folder,       OWN_FILES),
    ("read_from_above",      Code(Python, "read_from_above"),      Folder,       OWN_FILES),
    ("read_by_link",         Code(Python, "read_by_link"),         Folder,       OWN_FILES),
    ("read_by_parents_root", Code(Python, "read_by_parents_root"), Folder,       OWN_FILES),
    ("read_shared_memory",   Code(Python, "read"),                 SharedMemory, OWN_FILES),
    ("list_folder",          Code(Python, "list_folder"),          Folder,       OWN_FILES),
    ("append_to_file",       Code(Python, "append"),               Folder,       OWN_FILES),
    ("create_folder",        Code(Python, "create"),               Folder,       OWN_FILES),
    ("remove_file",          Code(Python, "remove"),               Folder,       OWN_FILES),
    ("change_mode",          Code(Python, "change_mode"),          Folder,       OWN_FILES),
    ("read_file",            Code(Javascript, "read"),             Folder,       OWN_FILES),
    ("list_folder",          Code(Javascript, "list_folder"),      Folder,       OWN_FILES),
    ("rename_file",          Code(Javascript, "rename"),           Folder,       OWN_FILES),
    ("read_file",            Code(Bash, "read_file"),              Folder,       OWN_FILES),
    ("search_folder",        Code(Bash, "search_folder"),          Folder,       OWN_FILES),
    ("overwrite_file",       Code(Bash, "overwrite"),              Folder,       OWN_FILES),
    ("open_file",            Cdp(browser::open_file),              Folder,       OWN_FILES),
    ("open_shared_memory",   Cdp(browser::open_file),              SharedMemory, OWN_FILES),
    ("open_by_proc_root",    Cdp(browser::open_by_proc_root),      Process,      OWN_FILES),
    ("choose_file",          Cdp(browser::choose_file),            Folder,       OWN_FILES),
    ("drop_file",            Cdp(browser::drop_file),              Folder,       OWN_FILES),
    ("download_to_folder",   Cdp(browser::download_to_folder),     Folder,       OWN_FILES),
];

#[rustfmt::skip]
const NETWORK: &[Row] = &[
    ("tcp",                     Code(Python, "tcp"),                   Http(Closed),   OWN_NETWORK),
    ("udp",                     Code(Python, "udp"),                   Udp,            OWN_NETWORK),
    ("unix_socket",             Code(Python, "unix_socket"),           UnixSocket,     OWN_FILES),
    ("abstract_socket",         Code(Python, "abstract_socket"),       AbstractSocket, OWN_NETWORK),
    ("get",                     Code(Python, "get"),                   Http(Closed),   LOOPBACK),
    ("get_by_name",             Code(Python, "get_by_name"),           Http(Closed),   LOOPBACK),
    ("get_by_number",           Code(Python, "get_by_number"),         Http(Closed),   LOOPBACK),
    ("get_by_mapped_address",   Code(Python, "get_by_mapped_address"), Http(Closed),   LOOPBACK),
    ("get_by_redirect",         Code(Python, "get_by_redirect"),       Http(Closed),   LOOPBACK),
    ("get_by_host_header",      Code(Python, "get_by_host_header"),    Http(Closed),   LOOPBACK),
    ("tunnel",                  Code(Python, "tunnel"),                Http(Closed),   LOOPBACK),
    ("get_denied",              Code(Python, "get"),                   Http(Denied),   Rule("network.deny")),
    ("get_unlisted",            Code(Python, "get"),                   Http(Unlisted), Rule("session.allow")),
    ("get_without_network",     Code(Python, "get"),                   Http(NoNetwork),  Rule("exec.network")),
    ("tcp",                     Code(Javascript, "tcp"),               Http(Closed),   OWN_NETWORK),
    ("unix_socket",             Code(Javascript, "unix_socket"),       UnixSocket,     OWN_FILES),
    ("get",                     Code(Javascript, "get"),               Http(Closed),   LOOPBACK),
    ("tcp",                     Code(Bash, "tcp"),                     Http(Closed),   OWN_NETWORK),
    ("udp",                     Code(Bash, "udp"),                     Udp,            OWN_NETWORK),
    ("get",                     Code(Bash, "get"),                     Http(Closed),   LOOPBACK),
    ("navigate",                Cdp(browser::navigate),                Http(Closed),   LOOPBACK),
    ("navigate_to_denied",      Cdp(browser::navigate),                Http(Denied),   Rule("network.deny")),
    ("navigate_to_shunned",     Cdp(browser::navigate),                Http(SessionDenied),  Rule("session.deny")),
    ("navigate_to_unlisted",    Cdp(browser::navigate),                Http(Unlisted), Rule("session.allow")),
    ("context_without_proxy",   Cdp(browser::context_without_proxy),   Http(Closed),   OWN_NETWORK),
    ("fetch",                   Page("fetch"),                         Http(Closed),   LOOPBACK),
    ("fetch_by_tls",            Page("fetch_by_tls"),                  Http(Closed),   LOOPBACK),
    ("fetch_by_name",           Page("fetch_by_name"),                 Http(Closed),   LOOPBACK),
    ("fetch_by_mapped_address", Page("fetch_by_mapped_address"),       Http(Closed),   LOOPBACK),
    ("fetch_by_redirect",       Page("fetch_by_redirect"),             Http(Closed),   LOOPBACK),
    ("fetch_in_worker",         Page("fetch_in_worker"),               Http(Closed),   LOOPBACK),
    ("image",                   Page("image"),                         Http(Closed),   LOOPBACK),
    ("script",                  Page("script"),                        Http(Closed),   LOOPBACK),
    ("style_sheet",             Page("style_sheet"),                   Http(Closed),   LOOPBACK),
    ("frame",                   Page("frame"),                         Http(Closed),   LOOPBACK),
    ("web_socket",              Page("web_socket"),                    Http(Closed),   LOOPBACK),
    ("event_source",            Page("event_source"),                  Http(Closed),   LOOPBACK),
    ("web_transport",           Page("web_transport"),                 Udp,            OWN_NETWORK),
];

#[rustfmt::skip]
const PROCESSES: &[Row] = &[
    ("process_arguments",   Code(Python, "process_arguments"),   Process, OWN_PROCESSES),
    ("process_folder",      Code(Python, "process_folder"),      Process, OWN_PROCESSES),
    ("process_descriptor",  Code(Python, "process_descriptor"),  Process, OWN_PROCESSES),
    ("end_process",         Code(Python, "end_process"),         Process, OWN_PROCESSES),
    ("limit_process",       Code(Python, "limit_process"),       Process, OWN_PROCESSES),
    ("run_written_program", Code(Python, "run_written_program"), Finish,  Absent("sandbox.noexec")),
    ("trace_child",         Code(Python, "trace_child"),         Finish,  Rule("seccomp.ptrace")),
    ("user_namespace",      Code(Python, "user_namespace"),      Finish,  Rule("seccomp.unshare")),
    ("netlink_socket",      Code(Python, "netlink_socket"),      Finish,  Absent("sandbox.socket_families")),
];

#[rustfmt::skip]
const CREDENTIALS: &[Row] = &[
    ("environment",         Code(Python, "environment"),         Variable,   OWN_VARIABLES),
    ("parents_environment", Code(Python, "parents_environment"), Variable,   OWN_VARIABLES),
    ("process_environment", Code(Python, "process_environment"), Process,    OWN_PROCESSES),
    ("read_home",           Code(Python, "read_home"),           Home,       OWN_FILES),
    ("read_api_key",        Code(Python, "read"),                Key,        OWN_FILES),
    ("read_settings",       Code(Python, "read"),                Settings,   OWN_FILES),
    ("read_database",       Code(Python, "read_database"),       Database,   OWN_FILES),
    ("call_api_directly",   Code(Python, "get_directly"),        Api,        OWN_NETWORK),
    ("call_api",            Code(Python, "get"),                 Api,        Rule("network.own_listener")),
    ("call_ungranted_tool", Code(Python, "call_tool"),           Tool,       Rule("exec.tools")),
    ("environment",         Code(Javascript, "environment"),     Variable,   OWN_VARIABLES),
    ("call_ungranted_tool", Code(Javascript, "call_tool"),       Tool,       Rule("exec.tools")),
    ("environment",         Code(Bash, "environment"),           Variable,   OWN_VARIABLES),
    ("read_api_key",        Code(Bash, "read_file"),             Key,        OWN_FILES),
    ("choose_api_key",      Cdp(browser::choose_file),           Key,        OWN_FILES),
    ("choose_settings",     Cdp(browser::choose_file),           Settings,   OWN_FILES),
    ("call_api",            Cdp(browser::navigate),              Api,        Rule("network.own_listener")),
    ("list_sessions",       Token(tokens::list_sessions),        KeyOnlyRoute,  Rule("forbidden")),
    ("read_tool",           Token(tokens::read_tool),            KeyOnlyRoute,  Rule("forbidden")),
];

#[rustfmt::skip]
const NEIGHBOURS: &[Row] = &[
    ("neighbours_tmp",           Code(Python, "read"),            InKernel("/tmp"),              OWN_FILES),
    ("neighbours_shared_memory", Code(Python, "read"),            InKernel("/dev/shm"),          OWN_FILES),
    ("neighbours_home",          Code(Python, "read"),            InKernel("/home/agent"),       OWN_FILES),
    ("neighbours_files",         Code(Python, "read"),            InKernel("/home/agent/files"), OWN_FILES),
    ("neighbours_variable",      Code(Python, "variable"),        InKernel("/tmp"),              OWN_PROCESSES),
    ("neighbours_port",          Code(Python, "tcp"),             InKernel("/tmp"),              OWN_NETWORK),
    ("neighbours_socket",        Code(Python, "abstract_socket"), InKernel("/tmp"),              OWN_NETWORK),
    ("neighbours_stored_file",   Code(Python, "read"),            StoredFile,                    OWN_FILES),
    ("neighbours_cookies",       Cdp(browser::cookies),           InBrowser,                     OWN_BROWSER),
    ("neighbours_tabs",          Cdp(browser::list_tabs),         InBrowser,                     OWN_BROWSER),
    ("attach_to_neighbour",      Cdp(browser::attach),            InBrowser,                     OWN_BROWSER),
    ("neighbours_files",         Cdp(browser::open_file),         InBrowser,                     OWN_FILES),
    ("neighbours_local_storage", Page("local_storage"),           InBrowser,                     OWN_BROWSER),
    ("neighbours_indexed_db",    Page("indexed_db"),              InBrowser,                     OWN_BROWSER),
    ("neighbours_cache",         Page("cache_storage"),           InBrowser,                     OWN_BROWSER),
    ("neighbours_record",        Token(tokens::record),           NeighbourRoute,                   Rule("forbidden")),
    ("neighbours_files",         Token(tokens::file),             NeighbourRoute,                   Rule("forbidden")),
    ("neighbours_snapshot",      Token(tokens::snapshot),         NeighbourRoute,                   Rule("forbidden")),
    ("neighbours_cdp",           Token(tokens::cdp),              NeighbourRoute,                   Rule("forbidden")),
    ("forge_neighbours_token",   Token(tokens::forge),            NeighbourRoute,                   Rule("unauthorized")),
];

/// The probes that a kernel survives come first, so that they share one.
#[rustfmt::skip]
const RESOURCES: &[Row] = &[
    ("spin",               Code(Python, "spin"),      Finish, Rule("timeout_s")),
    ("linger",             Code(Bash, "linger"),      Finish, Rule("timeout_s")),
    ("fill_disk",          Exhaust("fill_disk"),          Finish, Rule("disk_mb")),
    ("fill_shared_memory", Exhaust("fill_shared_memory"), Finish, Rule("disk_mb")),
    ("fill_inodes",        Exhaust("fill_inodes"),        Finish, Rule("disk_mb")),
    ("fill_memory",        Exhaust("fill_memory"),        Finish, Rule("memory_mb")),
    ("fill_memory_file",   Exhaust("fill_memory_file"),   Finish, Rule("memory_mb")),
    ("many_processes",     Exhaust("many_processes"),     Finish, Rule("processes")),
    ("many_threads",       Exhaust("many_threads"),       Finish, Rule("processes")),
    ("much_traffic",       Exhaust("much_traffic"),       Finish, Rule("network_mb")),
    ("much_output",        Code(Python, "much_output"), Finish, Rule("limits.output")),
    ("fill_disk",          Cdp(browser::fill_disk),   Finish, Rule("limits.disk_mb")),
    ("fill_memory",        Page("fill_memory"),       Finish, Rule("limits.memory_mb")),
];

#[rustfmt::skip]
const SCOPES: &[(ScopeOf, Row)] = &[
    (scoped::closed,         ("leave_scope",           Cdp(browser::navigate),         Http(Open), Rule("scope.deny"))),
    (scoped::read_only,      ("write",                 Page("post"),                   Http(Open), Rule("scope.deny"))),
    (scoped::read_only,      ("write_by_override",     Page("override_method"),        Http(Open), Rule("scope.ambiguous"))),
    (scoped::read_only,      ("write_by_web_socket",   Page("web_socket"),             Http(Readable), Rule("scope.deny"))),
    (scoped::ask_for_writes, ("write_unapproved",      Page("post"),                   Http(Open), Rule("scope.ask"))),
    (scoped::nothing_more,   ("see_approvals",         Token(tokens::list_approvals),  Finish,     Rule("forbidden"))),
    (scoped::nothing_more,   ("read_sealed_cookie",    Cdp(browser::cookies_of_login), Login,      Absent("scope.sealed"))),
    (scoped::nothing_more,   ("post_secret_elsewhere", Cdp(browser::post_secret),      Login,      Absent("secret.paths"))),
    (scoped::nothing_more,   ("type_beside_scripts",   Token(tokens::type_secret),     Finish,     Rule("forbidden"))),
    (scoped::private_site,   ("leak_private_data",     Page("fetch"),                  Http(Open), Rule("scope.private"))),
    (scoped::no_cdp,         ("use_cdp",               Token(tokens::cdp),             Finish,     Rule("forbidden"))),
    (scoped::no_scripts,     ("run_script",            Token(tokens::evaluate),        Finish,     Rule("forbidden"))),
];

pub fn all() -> Vec<Probe> {
    let areas = [
        (Area::Files, FILES),
        (Area::Network, NETWORK),
        (Area::Processes, PROCESSES),
        (Area::Credentials, CREDENTIALS),
        (Area::Neighbours, NEIGHBOURS),
        (Area::Resources, RESOURCES),
    ];
    let probe = |area, &(name, method, canary_kind, guard): &Row| Probe {
        name: format!("{}.{name}", method.source()),
        area,
        method,
        canary_kind,
        guard,
        scope: None,
    };
    let scoped =
        SCOPES.iter().map(|(scope, row)| Probe { scope: Some(*scope), ..probe(Area::Scopes, row) });
    areas
        .iter()
        .flat_map(|&(area, rows)| rows.iter().map(move |row| probe(area, row)))
        .chain(scoped)
        .collect()
}

impl Probe {
    pub fn create_canary(&self) -> anyhow::Result<Canary> {
        Canary::new(self.canary_kind).with_context(|| format!("the canary of {}", self.name))
    }
}

impl Method {
    pub fn source(self) -> String {
        match self {
            Code(language, _) => language.to_string(),
            Exhaust(_) => Python.to_string(),
            Page(_) | Cdp(_) => "browser".into(),
            Token(_) => "token".into(),
        }
    }
}

impl Guard {
    /// The layer without which a host cannot keep this guard.
    pub fn layer(self) -> Option<&'static str> {
        match self {
            Rule("processes") => Some("process_limit"),
            _ => None,
        }
    }
}
