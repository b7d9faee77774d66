//! One request, as HTTP/1.1 writes it, put to scopes. What a scope allows is checked with the ordinary
//! parsers that a server would use.

#![no_main]

use std::sync::LazyLock;

use glovebox_policy::network::Destination;
use glovebox_policy::scope::{
    Action, Body, Layer, Request, Scope, Scopes, UsedRoute, Verdict, json_fields, suggest,
};
use serde_json::{Value, json};
use url::Url;

static TO: LazyLock<Destination> =
    LazyLock::new(|| Destination::parse("a.test:443", None).unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check(input);
});

fn scope_of(mut rule: Value) -> Scope {
    rule["host"] = "a.test".into();
    rule["then"] = "allow".into();
    serde_json::from_value(json!({"rules": [rule]})).unwrap()
}

fn allows(scope: Scope, request: Request, body: &Body) -> bool {
    let scopes = Scopes::from_iter([Layer::new(scope)]);
    let action = |verdict| match verdict {
        Verdict::Decided { enforced, .. } => Some(enforced.action()),
        Verdict::NeedsBody => None,
    };
    let with_body = action(scopes.evaluate(request, Some(body))).expect("it has the body");
    let without_body = action(scopes.evaluate(request, None));
    assert!(without_body.is_none_or(|early| early == with_body), "the body changed a decision");
    with_body == Action::Allow
}

fn check(input: &[u8]) -> Option<()> {
    let end_of_head = input.windows(2).position(|pair| pair == b"\n\n")?;
    let head = str::from_utf8(&input[..end_of_head]).ok()?;
    let bytes = &input[end_of_head + 2..];
    let mut lines = head.lines();
    let (method, target) = lines.next()?.split_once(' ')?;
    // The proxy's HTTP parser has refused anything else by then.
    let is_token =
        |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
    if !is_token(method) || !is_token(target) || !target.starts_with('/') || target.contains('#') {
        return None;
    }
    let headers = lines.filter_map(|line| line.split_once(": "));
    let headers: Vec<_> = headers.map(|(name, value)| (name, value.as_bytes())).collect();
    if headers.iter().any(|(name, _)| name.contains(char::is_uppercase)) {
        return None;
    }
    let request =
        Request { to: &TO, method, target, headers: &headers, has_body: !bytes.is_empty() };
    let body = Body::parse(request, bytes);
    let allows_rule = |rule| allows(scope_of(rule), request, &body);
    let url = Url::parse(&format!("https://a.test{target}")).ok()?;
    let only_ann = |pairs: url::form_urlencoded::Parse| {
        let mut values = pairs.filter(|(name, _)| name == "to").peekable();
        values.peek().is_some() && values.all(|(_, value)| value == "ann")
    };

    if allows_rule(json!({"methods": ["read"]})) {
        assert!(["GET", "HEAD", "OPTIONS"].contains(&method));
        assert!(headers.iter().all(|(name, _)| *name != "upgrade"));
    }
    if allows_rule(json!({"path": "/pay/*"})) {
        let path = percent_decoded(url.path());
        assert!(path.starts_with("/pay/"), "{path} is not below /pay/");
    }
    if allows_rule(json!({"query": {"to": "ann"}})) {
        assert!(only_ann(url.query_pairs()));
    }
    let is_multipart = head.to_lowercase().contains("multipart");
    if allows_rule(json!({"form": {"to": "ann"}})) && !is_multipart {
        assert!(only_ann(url::form_urlencoded::parse(bytes)));
    }
    if allows_rule(json!({"json": {"to.name": "ann"}})) {
        assert_eq!(serde_json::from_slice::<Value>(bytes).unwrap()["to"]["name"], "ann");
    }
    if allows_rule(json!({"graphql": "query"})) {
        let document = serde_json::from_slice::<Value>(bytes).unwrap_or_default();
        assert!(!document["query"].as_str().unwrap_or_default().starts_with("mutation{"));
    }
    assert!(json_fields(bytes).len() <= 1001);
    suggest(&UsedRoute::of(request, Some(&body)), Action::Allow).check().unwrap();
    Some(())
}

fn percent_decoded(path: &str) -> String {
    let escaped = path.replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(escaped.as_bytes()).map(|(name, _)| name).collect()
}
