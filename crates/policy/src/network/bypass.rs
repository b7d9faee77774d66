//! Decides which destinations do not go through a proxy, by the rules of Chromium's
//! `--proxy-bypass-list`, which is what clients write.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use super::destination::{Destination, Host, parse_port, split_port};
use super::rules::MAX_RULES;

const MAX_ENTRY_BYTES: usize = 512;

/// A bypass list. Loopback and link-local destinations are on it, unless it has `<-loopback>`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bypass(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Entry {
    text: String,
    /// Whether the entry is only for plain HTTP, or only for everything else.
    is_plain_http: Option<bool>,
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    /// The hosts that match this text, in which `*` stands for anything.
    Wildcard(String),
    Range(IpNet),
    /// `<local>` stands for the names that have no dot.
    WithoutDot,
    /// `<-loopback>` takes loopback and link-local destinations off the list.
    NotLoopback,
}

impl Bypass {
    /// Returns whether `to` is reached without the proxy. The last entry that matches decides.
    pub fn matches(&self, to: &Destination, is_plain_http: bool) -> bool {
        let last = self.0.iter().rfind(|entry| entry.matches(to, is_plain_http));
        last.map_or_else(
            || is_loopback_or_link_local(to),
            |entry| entry.hosts != Hosts::NotLoopback,
        )
    }

    /// Returns the entries as they were written.
    pub fn entries(&self) -> Vec<String> {
        self.0.iter().map(|entry| entry.text.clone()).collect()
    }
}

impl FromStr for Bypass {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let texts = list.split([',', ';']).map(str::trim).filter(|text| !text.is_empty());
        if texts.clone().count() > MAX_RULES {
            return Err(format!("a bypass list holds at most {MAX_RULES} entries"));
        }
        let forms = "a host, .domain, a wildcard or a CIDR range, with an optional port";
        let parse = |text| {
            Entry::parse(text).ok_or_else(|| format!("{text:.80?} cannot be bypassed; use {forms}"))
        };
        texts.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        let lower = Some(text).filter(|text| text.len() <= MAX_ENTRY_BYTES)?.to_lowercase();
        let (is_plain_http, rest) = match lower.split_once("://") {
            Some((scheme, rest)) => (Some(scheme == "http"), rest.trim_end_matches('/')),
            None => (None, lower.as_str()),
        };
        let mut port = None;
        let hosts = if rest == "<local>" {
            Hosts::WithoutDot
        } else if rest == "<-loopback>" {
            Hosts::NotLoopback
        } else if rest.contains('/') {
            Hosts::Range(rest.replace(['[', ']'], "").parse().ok()?)
        } else if let Ok(address) = rest.parse::<IpAddr>() {
            Hosts::Range(address.into())
        } else {
            let (host, port_text) = split_port(rest);
            if let Some(text) = port_text {
                port = Some(parse_port(text)?);
            }
            Hosts::Wildcard(wildcard(host)?)
        };
        Some(Self { text: text.into(), is_plain_http, hosts, port })
    }

    fn matches(&self, to: &Destination, is_plain_http: bool) -> bool {
        let has_host = match (&self.hosts, to.host()) {
            (Hosts::Wildcard(pattern), host) => matches_wildcard(pattern, &host.to_string()),
            (Hosts::Range(range), Host::Address(address)) => range.contains(address),
            (Hosts::WithoutDot, Host::Name(name)) => !name.contains('.'),
            (Hosts::NotLoopback, _) => is_loopback_or_link_local(to),
            _ => false,
        };
        has_host
            && self.port.is_none_or(|port| port == to.port())
            && self.is_plain_http.is_none_or(|own| own == is_plain_http)
    }
}

fn wildcard(host: &str) -> Option<String> {
    let pattern = if host.starts_with('.') { format!("*{host}") } else { host.into() };
    if !pattern.contains('*') {
        return Some(Host::parse(&pattern)?.to_string());
    }
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"*.-_".contains(&byte);
    pattern.bytes().all(is_plain).then_some(pattern)
}

fn matches_wildcard(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = parts.next().and_then(|first| text.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

fn is_loopback_or_link_local(to: &Destination) -> bool {
    match to.host() {
        Host::Address(IpAddr::V4(address)) if address.is_link_local() => true,
        Host::Address(IpAddr::V6(address)) if address.is_unicast_link_local() => true,
        _ => to.is_loopback(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_match_as_they_do_in_chromium() {
        for (list, bypassed, proxied) in [
            ("", "localhost", "a.test"),
            ("", "169.254.3.4", "10.0.0.1"),
            ("<-loopback>, localhost", "localhost", "127.0.0.1"),
            ("a.localhost; <-loopback>; b.test", "b.test", "a.localhost"),
            ("A.test", "a.test", "www.a.test"),
            (".a.test", "x.y.a.test", "a.test"),
            ("*a.test", "banana.test", "a.test.b"),
            ("x.*.y.test:99", "x.1.2.y.test:99", "x.1.y.test"),
            ("10.1.0.0/16", "10.1.2.3", "10.2.0.1"),
            ("[2001:db8::1]:81", "[2001:db8:0::1]:81", "[2001:db8::1]"),
            ("<local>", "intranet", "intranet.test"),
            ("http://a.test, https://b.test", "a.test", "b.test"),
        ] {
            let bypass: Bypass = list.parse().unwrap();
            let matches = |to| bypass.matches(&Destination::parse(to, Some(80)).unwrap(), true);
            assert!(matches(bypassed) && !matches(proxied), "{list}");
        }
    }

    #[test]
    fn an_entry_that_could_match_nothing_is_refused() {
        for list in ["a b", "a.test:x", "10.0.0.0/99", "<all>"] {
            assert!(list.parse::<Bypass>().is_err(), "{list}");
        }
    }
}
