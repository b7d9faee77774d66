//! Translates the patterns of Playwright's `exposeNetwork` into Glovebox's.

use glovebox_api::network::Exposure;

const LOOPBACK: &[&str] = &["localhost", "*.localhost", "127.0.0.1", "[::1]"];

/// Playwright's `*` covers every address, where Glovebox's leaves out the special ones.
const PRIVATE: &[&str] = &["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"];

/// Returns `None` for an empty list.
pub fn translate(list: &str) -> Result<Option<Exposure>, String> {
    let mut patterns = Vec::new();
    for token in list.split(',').map(str::trim).filter(|token| !token.is_empty()) {
        let port_start = token.rfind(':').filter(|at| token[at + 1..].parse::<u16>().is_ok());
        let (host, port) = token.split_at(port_start.unwrap_or(token.len()));
        let below = format!("*{host}");
        let hosts = match host {
            "<loopback>" => LOOPBACK.to_vec(),
            "*" => [&["*"], LOOPBACK, PRIVATE].concat(),
            _ if host.starts_with('.') => vec![below.as_str()],
            _ => vec![host],
        };
        patterns.extend(hosts.iter().map(|host| format!("{host}{port}")));
    }
    (!patterns.is_empty()).then(|| patterns.join(",").parse()).transpose()
}

#[cfg(test)]
mod tests {
    use glovebox_api::network::Destination;

    use super::*;

    fn covers(list: &str, url: &str) -> bool {
        let destination = Destination::of_url(&url.parse().unwrap()).unwrap();
        translate(list).unwrap().unwrap().covers(&destination)
    }

    #[test]
    fn patterns_cover_what_they_do_in_playwright() {
        for url in ["http://localhost:3000", "http://app.localhost", "http://[::1]:81"] {
            assert!(covers("<loopback>", url), "{url}");
        }
        assert!(covers("<loopback>:3000", "http://127.0.0.1:3000"));
        assert!(!covers("<loopback>:3000", "http://127.0.0.1:3001"));
        assert!(!covers("<loopback>", "http://example.com"));
        assert!(covers("a.test, .corp.test", "https://wiki.corp.test"));
        assert!(covers("*", "http://192.168.1.5") && covers("*", "http://example.com"));
    }

    #[test]
    fn no_pattern_covers_a_metadata_service() {
        assert!(!covers("*", "http://169.254.169.254"));
    }

    #[test]
    fn a_pattern_without_an_equivalent_is_refused() {
        assert!(translate("dev-*.corp.test").unwrap_err().contains("dev-*.corp.test"));
        assert!(translate("").unwrap().is_none());
    }
}
