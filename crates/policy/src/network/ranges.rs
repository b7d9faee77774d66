//! Lists which addresses are not public, following IANA's special-purpose address registries.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::LazyLock,
};

use ipnet::IpNet;

use super::rules::Rule;

/// The first match wins, so a range comes before any that contains it.
const RANGES: &[(&str, Rule)] = &[
    ("169.254.169.254/32", Rule::Metadata),
    ("169.254.170.2/32", Rule::Metadata), // Amazon ECS task credentials
    ("169.254.170.23/32", Rule::Metadata), // Amazon EKS pod identity
    ("fd00:ec2::23/128", Rule::Metadata),
    ("fd00:ec2::254/128", Rule::Metadata),
    ("fd20:ce::254/128", Rule::Metadata),   // Google Cloud
    ("168.63.129.16/32", Rule::Metadata),   // Azure's host agent, in public space
    ("100.100.100.200/32", Rule::Metadata), // Alibaba Cloud
    ("192.0.0.192/32", Rule::Metadata),     // Oracle Cloud Classic
    ("127.0.0.0/8", Rule::Loopback),
    ("::1/128", Rule::Loopback),
    ("10.0.0.0/8", Rule::Private),
    ("100.64.0.0/10", Rule::Private),
    ("172.16.0.0/12", Rule::Private),
    ("192.168.0.0/16", Rule::Private),
    ("fc00::/7", Rule::Private),
    ("fec0::/10", Rule::Private),
    ("169.254.0.0/16", Rule::LinkLocal),
    ("fe80::/10", Rule::LinkLocal),
    ("0.0.0.0/8", Rule::Reserved),
    ("192.0.0.0/24", Rule::Reserved),
    ("192.0.2.0/24", Rule::Reserved),
    ("192.88.99.0/24", Rule::Reserved),
    ("198.18.0.0/15", Rule::Reserved),
    ("198.51.100.0/24", Rule::Reserved),
    ("203.0.113.0/24", Rule::Reserved),
    ("224.0.0.0/4", Rule::Reserved),
    ("240.0.0.0/4", Rule::Reserved),
    ("2001::/23", Rule::Reserved), // includes Teredo
    ("2001:db8::/32", Rule::Reserved),
    ("3fff::/20", Rule::Reserved),
    // Everything outside 2000::/3. That takes in local-use NAT64, where each site picks the place of the IPv4 address.
    ("::/3", Rule::Reserved),
    ("4000::/2", Rule::Reserved),
    ("8000::/1", Rule::Reserved),
];

static RESTRICTIONS: LazyLock<Vec<Restriction>> = LazyLock::new(|| {
    let parse = |&(range, rule): &(&str, Rule)| Restriction {
        range: range.parse().expect("a CIDR range"),
        rule,
    };
    RANGES.iter().map(parse).collect()
});

/// Why an address is closed by default.
#[derive(Clone, Copy)]
pub(super) struct Restriction {
    pub rule: Rule,
    /// An allowed range opens the address only if it lies within this one.
    pub range: IpNet,
}

/// Returns why an address is closed, or `None` for a public address. `ip` and `host_addresses` are
/// canonical.
pub(super) fn restriction(ip: IpAddr, host_addresses: &[IpAddr]) -> Option<Restriction> {
    let alone = |rule| Restriction { rule, range: ip.into() };
    let listed = match embedded_ipv4(ip) {
        Some(inner) => restriction(inner, host_addresses).map(|found| alone(found.rule)),
        None => RESTRICTIONS.iter().find(|entry| entry.range.contains(&ip)).copied(),
    };
    match listed {
        Some(Restriction { rule: Rule::Metadata | Rule::Loopback, .. }) => listed,
        _ if host_addresses.contains(&ip) => Some(alone(Rule::HostAddress)),
        _ => listed,
    }
}

/// Returns the IPv4 address that a NAT64 or 6to4 gateway would deliver to.
pub(super) fn embedded_ipv4(ip: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(ip) = ip else { return None };
    match ip.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}
