//! Tells from a request which node should answer it.

use axum::http::request::Parts;
use axum::http::{Method, header};
use glovebox_service::session_of_token;
use serde::Deserialize;

use crate::auth::credential;

/// What a request is about.
#[derive(Debug, PartialEq, Eq)]
pub enum Subject {
    /// What every node has, or the database does.
    Common,
    /// A session, a run, a kernel or an MCP client, by its id.
    Existing(String),
    /// Something that it starts, on any node with room.
    New,
    /// The same, unless its body names a kernel or a session.
    InBody,
}

/// `route` is the pattern that its path has matched.
pub fn of(route: &str, parts: &Parts) -> Subject {
    let in_query = |name: &str| {
        let pairs = url::form_urlencoded::parse(parts.uri.query()?.as_bytes());
        pairs.filter(|(key, _)| key == name).last().map(|(_, id)| id.into_owned())
    };
    let mut segments = route.split('/').zip(parts.uri.path().split('/'));
    let in_path = segments.find(|(pattern, _)| *pattern == "{id}").map(|(_, id)| id.to_owned());
    let (is_post, is_upgrade) =
        (parts.method == Method::POST, parts.headers.contains_key(header::UPGRADE));
    let new_if = |starts| if starts { Subject::New } else { Subject::Common };
    match route {
        "/v1/keys/{id}" | "/v1/checkpoints/{id}" => Subject::Common,
        _ if let Some(id) = in_path => Subject::Existing(id),
        "/v1/exec" | "/v1/kernels" | "/v1/replays" if is_post => Subject::InBody,
        "/" | "/chromium" | "/chrome" => new_if(is_upgrade),
        "/compat/steel" | "/compat/browserbase" => {
            in_query("sessionId").map_or(new_if(is_upgrade), Subject::Existing)
        }
        "/mcp" => match parts.headers.get("mcp-session-id").and_then(|id| id.to_str().ok()) {
            Some(id) => Subject::Existing(id.into()),
            None => new_if(is_post || is_upgrade),
        },
        "/json/protocol" => Subject::Common,
        _ if route.starts_with("/json") || route.starts_with("/devtools") => {
            let named = in_query("session_id").or_else(|| session_of_token(&credential(parts)?));
            // It starts nothing, but is refused by a node that could not start what it describes.
            named.map_or(new_if(route.starts_with("/json/version")), Subject::Existing)
        }
        _ => {
            let starters = ["/v1/sessions", "/calls", "/screenshot", "/pdf", "/content"];
            new_if(is_post && starters.iter().any(|end| route.ends_with(end)))
        }
    }
}

/// The kernel or the session that a body names. Its handler says what is wrong with a bad one.
pub fn in_body(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Names {
        kernel_id: Option<String>,
        session_id: Option<String>,
        /// What is replayed. A session's uploads may be on its node alone.
        id: Option<String>,
    }
    let Names { kernel_id, session_id, id } = crate::input::parse(body).ok()?;
    kernel_id.or(session_id).or(id.filter(|id| id.starts_with("ses_")))
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::Subject::*;
    use super::*;

    fn subject(method: &str, route: &str, url: &str, headers: &[(&str, &str)]) -> Subject {
        let request = Request::builder().method(method).uri(url);
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        of(route, &request.body(()).unwrap().into_parts().0)
    }

    #[test]
    fn an_id_is_found_wherever_a_client_may_put_it() {
        let upgrade = &[("upgrade", "websocket")][..];
        for (route, url, headers) in [
            ("/v1/sessions/{id}/files/{*path}", "/v1/sessions/ses_a/files/b/c", &[][..]),
            ("/compat/steel/v1/sessions/{id}", "/compat/steel/v1/sessions/ses_a", &[]),
            ("/compat/steel", "/compat/steel?sessionId=ses_a", upgrade),
            ("/json/list", "/json/list?session_id=ses_a", &[]),
            ("/json/version/", "/json/version/?token=gbt_a-admin_00", &[]),
            ("/devtools/page/{target}", "/devtools/page/1", &[("authorization", "Bearer gbt_a-k")]),
            ("/mcp", "/mcp", &[("mcp-session-id", "ses_a")]),
        ] {
            assert_eq!(subject("GET", route, url, headers), Existing("ses_a".into()), "{url}");
        }
        assert_eq!(in_body(br#"{"session_id": "s", "kernel_id": "k"}"#).unwrap(), "k");
    }

    #[test]
    fn only_what_starts_something_looks_for_room() {
        for route in ["/v1/sessions", "/compat/steel/v1/sessions", "/v1/tools/{name}/calls", "/pdf"]
        {
            assert_eq!(subject("POST", route, route, &[]), New, "{route}");
            assert_eq!(subject("GET", route, route, &[]), Common, "{route}");
        }
        assert_eq!(subject("GET", "/", "/", &[("upgrade", "websocket")]), New);
        assert_eq!(subject("GET", "/", "/", &[]), Common);
        assert_eq!(subject("POST", "/v1/keys", "/v1/keys", &[]), Common);
    }
}
