//! Translates Browserbase's `proxies`, a list of rules of which the first that matches decides.

use serde_json::{Value, json};

use crate::foreign_options::ForeignOptions;
use crate::problem::Problem;

/// Returns the value of `network.proxy`. Rules of the type `none` become its bypass list.
pub fn translate(options: &mut ForeignOptions) -> Result<Value, Problem> {
    if !options.0.get("proxies").is_some_and(Value::is_array) {
        return options.accept_only(false, &["proxies"]).map(|()| Value::Null);
    }
    let mut bypass = Vec::new();
    for mut rule in options.take::<Vec<ForeignOptions>>("proxies")?.unwrap_or_default() {
        let kind = rule.take::<String>("type")?.unwrap_or_default();
        let hosts = rule.take::<String>("domainPattern")?.as_deref().map(wildcard).transpose()?;
        match (kind.as_str(), hosts.filter(|hosts| hosts != "*")) {
            ("none", None) => return rule.finish().map(|()| Value::Null),
            ("none", Some(hosts)) => bypass.push(hosts),
            ("external", None) => {
                let proxy = json!({
                    "server": rule.take::<Value>("server")?,
                    "username": rule.take::<Value>("username")?,
                    "password": rule.take::<Value>("password")?,
                    "bypass": bypass,
                });
                return rule.finish().map(|()| proxy);
            }
            ("external", Some(_)) => {
                return Err(Problem::unsupported("domainPattern on an external proxy"));
            }
            _ => return Err(Problem::unsupported("proxies, except external and none")),
        }
        rule.finish()?;
    }
    Ok(Value::Null)
}

/// Turns a regular expression for host names into a wildcard, if it uses nothing but `.*` and anchors.
fn wildcard(pattern: &str) -> Result<String, Problem> {
    let start = pattern.strip_prefix('^').map_or(format!(".*{pattern}"), Into::into);
    let whole = start.strip_suffix('$').map_or(format!("{start}.*"), Into::into);
    let parts: Vec<_> = whole.split(".*").map(|part| part.replace(r"\.", ".")).collect();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    match parts.iter().all(|part| part.chars().all(is_plain)) {
        true if parts.iter().all(String::is_empty) => Ok("*".into()),
        true => Ok(parts.join("*")),
        false => Err(Problem::unsupported(r"a domainPattern with more than ^, $, \. and .*")),
    }
}
