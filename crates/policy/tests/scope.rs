//! What a scope makes of requests, and above all of those that a server could read in two ways.

use glovebox_policy::network::Destination;
use glovebox_policy::scope::{
    Action, Body, Decision, Layer, Reach, Request, Scope, Scopes, UsedRoute, Verdict, suggest,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

const FORM: &str = "content-type: application/x-www-form-urlencoded";
const JSON: &str = "content-type: application/json";

fn scopes(all: &[Value]) -> Scopes {
    let mut scopes = Scopes::default();
    for json in all {
        let scope: Scope = serde_json::from_value(json.clone()).expect("the scope parses");
        scope.check().expect("the scope is valid");
        scopes.narrow(Layer::new(scope)).expect("there are few scopes");
    }
    scopes
}

/// Makes one scope of rules for the host `a.test`.
fn rules(rules: Value) -> Scopes {
    let mut rules = rules;
    rules.as_array_mut().into_iter().flatten().for_each(|rule| rule["host"] = "a.test".into());
    scopes(&[json!({"rules": rules})])
}

fn host(name: &str) -> Destination {
    Destination::parse(name, Some(443)).expect("the host parses")
}

/// Calls `work` with a request that is written as its line, its headers, an empty line and its body.
fn with_request<T>(to: &str, text: &str, work: impl FnOnce(Request, &Body) -> T) -> T {
    let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
    let mut lines = head.lines();
    let (method, target) = lines.next().and_then(|line| line.split_once(' ')).expect("a line");
    let headers = lines.filter_map(|line| line.split_once(": "));
    let headers: Vec<_> = headers.map(|(name, value)| (name, value.as_bytes())).collect();
    let to = &host(to);
    let request = Request { to, method, target, headers: &headers, has_body: !body.is_empty() };
    work(request, &Body::parse(request, body.as_bytes()))
}

/// Returns `allow`, or the name of the rule that asks or denies.
fn decide_for(scopes: &Scopes, to: &str, text: &str) -> &'static str {
    let verdict = with_request(to, text, |request, body| match scopes.evaluate(request, None) {
        Verdict::NeedsBody => scopes.evaluate(request, Some(body)),
        decided => decided,
    });
    match verdict {
        Verdict::Decided { enforced: Decision::Allow, .. } => "allow",
        Verdict::Decided { enforced: Decision::Ask(_), .. } => "ask",
        Verdict::Decided { enforced: Decision::Deny(why), .. } => why.rule.as_str(),
        Verdict::NeedsBody => "the body was asked for twice",
    }
}

#[track_caller]
fn assert_all(scopes: &Scopes, expected: &str, requests: &[&str]) {
    for request in requests {
        assert_eq!(decide_for(scopes, "a.test", request), expected, "{request}");
    }
}

#[test]
fn the_first_matching_rule_decides_and_no_match_denies() {
    let bank = rules(json!([
        {"path": "/logout", "then": "deny"},
        {"methods": ["read"], "then": "allow"},
        {"methods": ["POST"], "path": "/search", "then": "allow"},
        {"methods": ["POST"], "path": "/pay/*", "then": "ask"},
        {"methods": ["PUT"], "path": "/users/*/a*.png", "then": "allow"},
    ]));
    assert_all(&bank, "allow", &["GET /", "HEAD /x?y", "POST /search?q=1", "PUT /users/7/a1.png"]);
    assert_all(&bank, "ask", &["POST /pay/1", "POST /pay/1/now"]);
    assert_all(&bank, "scope.deny", &["GET /logout"]);
    let unmatched =
        ["POST /delete", "POST /search2", "PUT /users/7/8/a.png", "GET /\nupgrade: websocket"];
    assert_all(&bank, "scope.no_match", &unmatched);
    assert_eq!(decide_for(&bank, "b.test", "GET /"), "scope.no_match");
}

#[test]
fn only_a_host_whose_rules_need_more_than_its_name_is_read() {
    let all = scopes(&[json!({"rules": [
        {"host": "open.test", "methods": ["read"], "then": "allow"},
        {"host": "open.test", "then": "allow"},
        {"host": "read.test", "methods": ["read"], "then": "allow"},
        {"host": "ask.test", "then": "ask"},
        {"host": "closed.test", "path": "/x", "then": "deny"},
    ]})]);
    assert_eq!(all.reach(&host("open.test")), Reach::Open);
    assert_eq!(all.reach(&host("READ.test.")), Reach::PerRequest);
    assert_eq!(all.reach(&host("ask.test")), Reach::PerRequest);
    assert!(matches!(all.reach(&host("closed.test")), Reach::Closed(_)));
    assert!(matches!(all.reach(&host("other.test")), Reach::Closed(_)));
}

#[test]
fn a_path_with_two_readings_is_refused_only_where_that_matters() {
    let paths = [
        "/x/../admin/a",
        "/x/%2e%2e/admin/a",
        "/x/..;/admin/a",
        "//admin/a",
        "/admin%2Fa",
        "/ADMIN/a",
        "/%61dmin/a",
        "/%2561dmin/a",
        "/x\\..\\admin/a",
        "/admin",
        "/admin%00/a",
        "/x/%c0%ae/a",
        "/%u0061",
    ];
    let guarded = rules(json!([{"path": "/admin/*", "then": "deny"}, {"then": "allow"}]));
    let open = rules(
        json!([{"path": "/admin/*", "then": "allow"}, {"methods": ["read"], "then": "allow"}]),
    );
    for path in paths {
        assert_all(&guarded, "scope.ambiguous", &[&format!("GET {path}")]);
        assert_all(&open, "allow", &[&format!("GET {path}")]);
    }
    assert_all(&guarded, "scope.ambiguous", &["GET /\nx-original-url: /admin/a"]);
    assert_all(&guarded, "allow", &["GET /caf%C3%A9/100%25", "GET /administrator"]);
}

#[test]
fn a_second_method_must_be_allowed_too() {
    let posting = rules(json!([{"methods": ["read", "POST"], "then": "allow"}]));
    let multipart = "content-type: multipart/form-data; boundary=b\n\n--b\r\nContent-Disposition: form-data; name=";
    assert_all(
        &posting,
        "scope.ambiguous",
        &[
            "GET /?_method=DELETE",
            "GET /?a=1;_method=delete",
            "GET /\nx-http-method-override: DELETE",
            "POST /\nx_http_method_override: GET, DELETE",
            &format!("POST /\n{FORM}\n\n%5Fmethod=put"),
            &format!("POST /\n{JSON}\n\n{{\"_method\":\"PUT\"}}"),
            &format!("POST /\n{multipart}\"_method\"\r\n\r\nPUT\r\n--b--"),
            &format!("POST /\n{multipart}_method\r\n\r\nPUT\r\n--b--"),
            "POST /\n\n_method=PUT",
            &format!("POST /\n{FORM}\n\n{{\"\\u005fmethod\": \"PUT\"}}"),
        ],
    );
    assert_all(
        &posting,
        "allow",
        &[
            &format!("POST /\n{FORM}\n\nmethod=card"),
            &format!(
                "POST /\n{multipart}\"f\"; filename=\"a.txt\"\r\nContent-Type: text/plain\r\n\r\n_method\r\n--b--\r\n"
            ),
            "POST /\ncontent-type: video/mp4\n\n_method=PUT",
            "POST /\n\nbytes without a type",
            &format!("POST /\n{FORM}\n\n{{\"json\": 1}}"),
        ],
    );
    let reading = rules(json!([{"methods": ["read"], "then": "allow"}]));
    assert_all(&reading, "scope.ambiguous", &["GET /\n\nbody", "get /"]);
    assert_all(
        &rules(json!([{"methods": ["write"], "then": "allow"}])),
        "allow",
        &["POST /?_method=PUT"],
    );
}

#[test]
fn a_body_is_read_only_if_it_can_change_the_decision() {
    let needs_body = |scopes: Scopes, text: &str| {
        with_request("a.test", text, |request, _| {
            scopes.evaluate(request, None) == Verdict::NeedsBody
        })
    };
    let form = format!("POST /\n{FORM}\n\na=1");
    assert!(!needs_body(
        rules(json!([{"methods": ["write"], "path": "/", "then": "allow"}])),
        &form
    ));
    assert!(!needs_body(rules(json!([{"methods": ["read"], "then": "allow"}])), &form));
    assert!(needs_body(rules(json!([{"form": {"a": 1}, "then": "allow"}])), &form));
}

#[test]
fn a_field_has_a_value_only_if_every_reading_agrees() {
    let form = rules(json!([{"form": {"to": ["ann", "bob"], "sum": 10}, "then": "allow"}]));
    let post = |target: &str, body: &str| format!("POST {target}\n{FORM}\n\n{body}");
    assert_all(
        &form,
        "allow",
        &[&post("/", "to=%62ob&sum=10&memo=x"), &post("/?to=ann", "to=ann&sum=10")],
    );
    assert_all(&form, "scope.no_match", &[&post("/", "to=eve&sum=10"), &post("/", "sum=10")]);
    for extra in
        ["to=eve", "TO=eve", "to[]=eve", "to[0]=eve", "+to=eve", "x=1;to=eve", "x={\"to\":1}"]
    {
        assert_all(&form, "scope.ambiguous", &[&post("/", &format!("to=ann&sum=10&{extra}"))]);
    }
    let crowded = format!("{}to=ann&sum=10", "x=&".repeat(1000));
    assert_all(
        &form,
        "scope.ambiguous",
        &[
            &post("/?to=eve", "to=ann&sum=10"),
            &post("/", &crowded),
            &format!("POST /\n{FORM}; charset=utf-16\n\nto=ann&sum=10"),
            &format!("POST /\n{FORM}\ncontent-encoding: gzip\n\nto=ann&sum=10"),
            &format!("POST /\n{FORM}\n{JSON}\n\nto=ann&sum=10"),
        ],
    );

    let nested = rules(json!([{"json": {"pay.to": "ann", "sum": 10}, "then": "allow"}]));
    let post = |body: &str| format!("POST /\n{JSON}\n\n{body}");
    assert_all(&nested, "allow", &[&post(r#"{"pay":{"to":["ann"]},"sum":10.0}"#)]);
    for rest in
        [r#""pay":{"to":"eve"}"#, r#""Pay":{"TO":"eve"}"#, r#""pay":{}"#, r#""ſum":99"#, "} {"]
    {
        let body = format!(r#"{{"pay":{{"to":"ann"}},"sum":10,{rest}}}"#);
        assert_all(&nested, "scope.ambiguous", &[&post(&body)]);
    }

    let denying = rules(json!([{"query": {"do": "delete"}, "then": "deny"}, {"then": "allow"}]));
    assert_all(&denying, "scope.ambiguous", &[&post(r#"{"do":"delete"}"#), "GET /?do=a&do=delete"]);
    assert_all(&denying, "allow", &[&post(r#"{"do":"view"}"#), "GET /?do=view"]);
}

#[test]
fn a_graphql_mutation_cannot_pass_for_a_query() {
    let queries = rules(json!([{"graphql": "query", "then": "allow"}]));
    let post = |body: Value| format!("POST /\n{JSON}\n\n{body}");
    let document = |text: &str| post(json!({"query": text}));
    assert_all(
        &queries,
        "allow",
        &[
            &document("{ subscription { mutation } }"),
            &document(
                "# mutation\nquery mutation($a: A = {b: \"} mutation {\"}) { ...F } fragment F on Q { a }",
            ),
            &post(json!([{"query": "{a}"}, {"query": "query{b}", "extensions": {"client": "x"}}])),
            "GET /?query=%7Ba%7D",
        ],
    );
    assert_all(&queries, "scope.no_match", &[&document(",\u{feff}mutation{a}"), "GET /"]);
    assert_all(
        &queries,
        "scope.ambiguous",
        &[
            &document("query A {a} mutation B {b}"),
            &document("{a} #\rmutation {b}"),
            &document("{a(b: \"\"\" x \")} mutation {b} #\"\"\")}"),
            &document("{a"),
            &post(json!([{"query": "{a}"}, {"query": "mutation{b}"}])),
            &post(json!({"query": "{a}", "extensions": {"persistedQuery": {"sha256Hash": "0"}}})),
            &post(json!({"query": "{a}", "doc_id": "7"})),
            &format!("POST /?query=mutation%7Bb%7D\n{JSON}\n\n{{\"query\":\"{{a}}\"}}"),
        ],
    );
}

#[test]
fn private_data_closes_other_hosts_and_a_navigation_asks() {
    let mut all = scopes(&[json!({"private": ["a.test"]})]);
    assert!(!all.note_request(&host("b.test")));
    assert_eq!(all.reach(&host("b.test")), Reach::Open);
    assert!(all.note_request(&host("a.test")));
    assert_eq!(all.reach(&host("a.test")), Reach::Open);
    assert_eq!(decide_for(&all, "b.test", "GET /\nsec-fetch-dest: iframe"), "scope.private");
    assert_eq!(decide_for(&all, "b.test", "GET /\nsec-fetch-dest: document"), "ask");
}

#[test]
fn a_scope_that_only_watches_stops_nothing_and_loosens_nothing() {
    let watching = json!({"rules": [], "watch_only": true});
    assert_all(&scopes(std::slice::from_ref(&watching)), "allow", &["POST /"]);
    assert_all(&scopes(&[json!({"rules": []}), watching]), "scope.no_match", &["POST /"]);
}

#[test]
fn a_rule_that_could_not_mean_what_it_says_is_refused() {
    for rule in [
        json!({"methods": []}),
        json!({"methods": ["post"]}),
        json!({"methods": ["WRITE"]}),
        json!({"path": "pay"}),
        json!({"path": "/a?b=1"}),
        json!({"path": "/a/../b"}),
        json!({"form": {"a": {"b": 1}}}),
        json!({"form": {"a": []}}),
        json!({"header": {"a": "b"}}),
    ] {
        let mut whole = rule.clone();
        whole["host"] = "a.test".into();
        whole["then"] = "deny".into();
        let scope = serde_json::from_value::<Scope>(json!({"rules": [whole]}));
        assert!(!scope.is_ok_and(|scope| scope.check().is_ok()), "{rule}");
    }
}

#[test]
fn a_content_type_may_have_parameters_that_change_no_field() {
    let search = rules(json!([{"methods": ["POST"], "path": "/search", "then": "allow"}]));
    let to_ann = rules(json!([{"form": {"to": "ann"}, "then": "allow"}]));
    let json = |parameters: &str| format!("POST /search\n{JSON};{parameters}\n\n{{}}");
    let latin = |body: &str| format!("POST /search\n{FORM}; charset=ISO-8859-1\n\n{body}");
    for parameters in ["odata=verbose", " version=2; charset=\"utf8\"", "platform=ios"] {
        assert_all(&search, "allow", &[&json(parameters)]);
    }
    assert_all(&search, "allow", &[&latin("q=caf%E9")]);
    assert_all(&to_ann, "allow", &[&latin("to=ann")]);
    assert_all(&to_ann, "scope.ambiguous", &[&latin("to=ann&t%F6=eve")]);
    for parameters in ["charset=utf-7", "charset=utf-8;charset=ibm037", "a=multipart/form-data"] {
        assert_all(&search, "scope.ambiguous", &[&json(parameters)]);
    }
    assert_all(&search, "scope.ambiguous", &[&latin("q=caf%E9&_method=PUT")]);
}

fn suggested_for(requests: &[impl AsRef<str>], on_write: Action) -> Scopes {
    let routes = requests.iter().flat_map(|text| {
        with_request("a.test", text.as_ref(), |request, body| UsedRoute::of(request, Some(body)))
    });
    scopes(&[json!(suggest(&routes.collect::<Vec<_>>(), on_write))])
}

#[test]
fn a_suggestion_keeps_an_unusual_path_and_the_kind_of_a_graphql_operation() {
    let document = |text: &str| format!("POST /graphql\n{JSON}\n\n{}", json!({"query": text}));
    let unusual = ["POST /projects/a%2Fb/star", "POST /cart;id=1", "POST /a//b", "POST /%7Eann"];
    let suggested = suggested_for(&unusual, Action::Allow);
    assert_all(&suggested, "allow", &unusual);
    assert_all(&suggested, "scope.no_match", &["POST /delete"]);
    let near = ["POST /projects/a%2Fc/star", "POST /a/b", "POST /cart;id=1\nx-original-url: /x"];
    assert_all(&suggested, "scope.ambiguous", &near);

    let asking = suggested_for(&[document("{ me }")], Action::Ask);
    assert_all(&asking, "allow", &[&document("{ friends }")]);
    assert_all(&asking, "scope.no_match", &[&document("mutation { leave }")]);
}

fn any_request() -> impl Strategy<Value = String> {
    let method = prop::sample::select(vec!["GET", "POST", "PUT", "DELETE"]);
    (method, "(/[aA*.%;2f]{0,3}){1,3}", "(\\?_method=PUT)?")
        .prop_map(|(method, path, query)| format!("{method} {path}{query}"))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_suggested_scope_lets_its_requests_through(requests in prop::collection::vec(any_request(), 1..6)) {
        let suggested = suggested_for(&requests, Action::Allow);
        for request in &requests {
            prop_assert_eq!(decide_for(&suggested, "a.test", request), "allow", "{}", request);
        }
        prop_assert_ne!(decide_for(&suggested, "a.test", "PATCH /a"), "allow");
    }
}

#[test]
fn only_the_limits_on_private_data_pass_to_a_sandbox_that_shares_files() {
    let mut session = scopes(&[json!({"private": ["a.test"], "rules": [], "cdp": false})]);
    let mut code = Scopes::default();
    code.share_privacy(&session).unwrap();
    assert!(code.permit_cdp());
    assert_eq!(decide_for(&code, "b.test", "GET /"), "allow");

    session.note_request(&host("a.test"));
    code.share_privacy(&session).unwrap();
    assert_eq!(code.layers().len(), 1);
    assert_eq!(decide_for(&code, "a.test", "POST /"), "allow");
    assert_eq!(decide_for(&code, "b.test", "GET /"), "scope.private");

    let mut watched = scopes(&[json!({"private": ["c.test"], "watch_only": true})]);
    watched.assume_private_data();
    code.share_privacy(&watched).unwrap();
    assert_eq!(code.layers().len(), 1);
}
