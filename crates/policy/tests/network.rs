//! Tests the network rules, as pure functions. Nothing here opens a socket.

#![allow(clippy::unwrap_used)]

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use glovebox_policy::network::{
    Destination, OperatorRules, Pattern, Policy, Rule, SessionRules, Verdict,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const PUBLIC: &str = "93.184.216.34";
const HOST: &str = "93.184.216.99";

fn patterns(list: &[&str]) -> Vec<Pattern> {
    list.iter().map(|text| text.parse().unwrap()).collect()
}

fn policy(allow: &[&str], session_allow: &[&str], session_deny: &[&str]) -> Policy {
    let operator = OperatorRules { allow: patterns(allow), ..OperatorRules::default() };
    let session = SessionRules { allow: patterns(session_allow), deny: patterns(session_deny) };
    Policy::new(Arc::new(operator), &["0.0.0.0:7878".parse().unwrap()], session)
}

/// Returns the addresses that may be dialled for `authority`, if a name resolves to `answers`.
fn evaluate(policy: &Policy, authority: &str, answers: &[&str]) -> Result<Vec<String>, Rule> {
    let host = [HOST.parse().unwrap()];
    let answers: Vec<IpAddr> = answers.iter().map(|ip| ip.parse().unwrap()).collect();
    let permitted = match policy.evaluate(&Destination::parse(authority, Some(80)).unwrap(), &host)
    {
        Ok(Verdict::Dial(addresses)) => Ok(addresses),
        Ok(Verdict::Resolve(name)) => policy.evaluate_answers(&name, &answers, &host),
        Err(denial) => Err(denial),
    };
    let permitted = permitted.map_err(|denial| denial.rule)?;
    Ok(permitted.iter().map(|address| address.socket_addr().ip().to_string()).collect())
}

#[test]
fn special_addresses_are_denied_in_every_spelling() {
    let cases: &[(Rule, &[&str])] = &[
        (
            Rule::Loopback,
            &["127.9.9.9", "0x7f.1", "2130706433", "[::1]", "a.LOCALHOST.", "①②⑦.0.0.1"],
        ),
        (
            Rule::Private,
            &["10.0.0.1", "100.64.0.1", "172.31.255.255", "[fd12::1]", "[::ffff:c0a8:1]"],
        ),
        (Rule::Private, &["[64:ff9b::a00:1]", "[2002:a00:1::]"]),
        (Rule::LinkLocal, &["169.254.0.1", "[fe80::1]"]),
        (
            Rule::Metadata,
            &["169.254.169.254", "168.63.129.16", "[fd00:ec2::254]", "[64:ff9b::a9fe:a9fe]"],
        ),
        (
            Rule::Reserved,
            &["0.0.0.0", "198.19.0.1", "240.0.0.1", "224.0.0.1", "[::]", "[64:ff9b:1::1]"],
        ),
        (Rule::HostAddress, &[HOST]),
    ];
    for (rule, hosts) in cases {
        for host in *hosts {
            assert_eq!(evaluate(&policy(&[], &[], &[]), host, &[]), Err(*rule), "{host}");
        }
    }
}

#[test]
fn the_neighbours_of_special_ranges_are_public() {
    for host in ["100.128.0.0", "172.32.0.0", "198.20.0.0", "[2606:4700::1]", "[64:ff9b::808:808]"]
    {
        assert!(evaluate(&policy(&[], &[], &[]), host, &[]).is_ok(), "{host}");
    }
}

#[test]
fn a_name_gets_only_its_permitted_addresses() {
    let policy = policy(&[], &[], &[]);
    assert_eq!(evaluate(&policy, "a.test", &["10.0.0.1", PUBLIC]).unwrap(), [PUBLIC]);
    assert_eq!(evaluate(&policy, "a.test", &["169.254.169.254"]), Err(Rule::Metadata));
}

#[test]
fn a_denied_name_is_refused_before_any_look_up() {
    let destination = Destination::parse("secret.evil.test", Some(80)).unwrap();
    for policy in
        [policy(&[], &["good.test", "0.0.0.0/0"], &[]), policy(&[], &[], &["*.evil.test"])]
    {
        assert!(policy.evaluate(&destination, &[]).is_err());
    }
}

#[test]
fn an_allowed_service_opens_that_port_alone() {
    let policy = policy(&["127.0.0.1:3000", "db.corp:5432"], &[], &[]);
    assert!(evaluate(&policy, "localhost:3000", &[]).is_ok());
    assert_eq!(evaluate(&policy, "localhost:3001", &[]), Err(Rule::Loopback));
    assert!(evaluate(&policy, "db.corp:5432", &["10.0.0.1"]).is_ok());
    assert_eq!(evaluate(&policy, "10.0.0.1:5432", &[]), Err(Rule::Private));
    assert_eq!(evaluate(&policy, "db.corp:5432", &["169.254.169.254"]), Err(Rule::Metadata));
}

#[test]
fn wildcards_open_nothing_special() {
    let policy = policy(&["*", "*.corp:80", "0.0.0.0/0", "169.254.0.0/16"], &[], &[]);
    assert_eq!(evaluate(&policy, "a.corp", &["127.0.0.1"]), Err(Rule::Loopback));
    assert_eq!(evaluate(&policy, "169.254.169.254", &[]), Err(Rule::Metadata));
}

#[test]
fn the_service_is_never_reachable() {
    let policy = policy(&["127.0.0.0/8", "0.0.0.0", HOST], &[], &[]);
    for host in ["127.0.0.2", "0.0.0.0", "localhost", HOST, "a.test"] {
        assert_eq!(
            evaluate(&policy, &format!("{host}:7878"), &[HOST]),
            Err(Rule::OwnListener),
            "{host}"
        );
    }
}

#[test]
fn patterns_match_whole_labels_and_stated_ports() {
    let policy = policy(&[], &["*.a.test", "b.test:8000-8010", "bücher.test"], &[]);
    for open in ["x.y.a.test", "B.test.:8010", "xn--bcher-kva.test"] {
        assert!(evaluate(&policy, open, &[PUBLIC]).is_ok(), "{open}");
    }
    for closed in ["a.test", "evila.test", "b.test:8011", "x.b.test:8000", PUBLIC] {
        assert_eq!(evaluate(&policy, closed, &[PUBLIC]), Err(Rule::SessionAllow), "{closed}");
    }
}

#[test]
fn near_misses_are_not_patterns() {
    for text in
        ["", "http://a.test", "a.*.test", "*a.test", "10/8", "a.test:0", "a.test:9-1", "::/129"]
    {
        assert!(text.parse::<Pattern>().is_err(), "{text}");
    }
}

#[test]
fn rules_that_are_restricted_to_some_hosts_allow_only_what_both_do() {
    let hosts = patterns(&["api.a.test", "b.test:443", "192.0.2.1", "c.test:80"]);
    let restricted = |allow: &[&str]| {
        SessionRules { allow: patterns(allow), deny: patterns(&["d.test"]) }.restricted_to(&hosts)
    };
    assert_eq!(restricted(&[]).allow, hosts);
    assert_eq!(restricted(&[]).deny, patterns(&["d.test"]));
    assert_eq!(restricted(&["other.test", "b.test:80"]).allow, []);
    assert_eq!(
        restricted(&["*.a.test:8000-8099", "b.test", "192.0.2.0/24:22", "c.test:81-90"]).allow,
        patterns(&["api.a.test:8000-8099", "b.test:443", "192.0.2.1:22"])
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_session_never_widens_the_operators_rules(
        first in prop::sample::select(vec![0_u8, 10, 93, 100, 127, 169, 172, 192]),
        rest: [u8; 3],
        prefix in 0..=32,
    ) {
        let ip = Ipv4Addr::new(first, rest[0], rest[1], rest[2]).to_string();
        let eager = policy(&[], &[&format!("{ip}/{prefix}"), "*"], &[]);
        prop_assert_eq!(evaluate(&eager, &ip, &[]), evaluate(&policy(&[], &[], &[]), &ip, &[]));
    }

    #[test]
    fn a_pattern_reads_back_as_itself(text in r"(\*\.|\[)?[a-f0-9.:]{1,9}\]?(/[0-9]{1,2})?(:[0-9]{1,3})?") {
        if let Ok(pattern) = text.parse::<Pattern>() {
            prop_assert_eq!(pattern.to_string().parse(), Ok(pattern));
        }
    }
}
