//! Builds and checks the hash chains of the audit log: one for each tenant on each node.
//!
//! A record's `hash` is the SHA-256 of its JSON without that field, with sorted keys and no white
//! space. The record holds its position as `seq`, and the hash of the one before it as `previous`.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

/// The type of the record which says that the records of `of_node` up to `through` have expired.
pub const EXPIRED: &str = "records_expired";

/// Links `record` into its chain after `head`, and returns it as JSON with its hash.
pub(crate) fn link(mut record: Value, head: Option<(i64, String)>) -> (String, String) {
    let (seq, previous) = head.map_or((1, None), |(seq, hash)| (seq + 1, Some(hash)));
    record["seq"] = seq.into();
    record["previous"] = previous.into();
    let hash = digest(&mut record);
    record["hash"] = hash.clone().into();
    (record.to_string(), hash)
}

fn digest(record: &mut Value) -> String {
    record.sort_all_objects();
    hex::encode(Sha256::digest(record.to_string()))
}

/// One chain, as far as it has been read.
#[derive(Debug, PartialEq, Eq)]
pub struct Chain {
    /// The sequence number of the chain's first record.
    pub first: u64,
    /// The sequence number of the chain's last record.
    pub last: u64,
    /// The hash of the last record, which vouches for all before it.
    pub head: String,
}

/// What is wrong with a chain, and where.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Fault {
    /// The first record that cannot be trusted, unless it is too damaged to say which it is.
    pub position: Option<Position>,
    /// The fault in words.
    pub detail: String,
}

/// Where a record is in the log.
#[derive(Debug, PartialEq, Eq)]
pub struct Position {
    /// The chain's tenant.
    pub tenant: String,
    /// The chain's node.
    pub node: String,
    /// The record's sequence number.
    pub seq: u64,
}

impl Fault {
    fn not_a_record(why: impl Display) -> Self {
        Self { position: None, detail: format!("it is not a record: {why}") }
    }

    fn at(tenant: &str, node: &str, seq: u64, detail: String) -> Self {
        Self { position: Some(Position { tenant: tenant.into(), node: node.into(), seq }), detail }
    }
}

/// Checks records, oldest first.
#[derive(Default)]
pub struct Verifier {
    /// Both maps are keyed by tenant and node.
    chains: BTreeMap<(String, String), Chain>,
    expired: BTreeMap<(String, String), u64>,
}

impl Verifier {
    /// Checks the next record, and returns its hash.
    pub fn check(&mut self, json: &str) -> Result<String, Fault> {
        let mut fields: Map<_, _> = serde_json::from_str(json).map_err(Fault::not_a_record)?;
        // A repeated key would be read one way here, and another by the database's indexes.
        let has_extra = serde_json::json!(fields).to_string().len() != json.len();
        let claimed = fields.remove("hash");
        let mut record = Value::from(fields);
        let hash = digest(&mut record);
        let text = |name| record[name].as_str().map(String::from);
        let (Some(tenant), Some(node), Some(seq)) =
            (text("tenant"), text("node"), record["seq"].as_u64())
        else {
            return Err(Fault::not_a_record("it has no tenant, node or seq"));
        };
        let label = format!("record {seq} of {tenant:?} on {node:?}");
        let fault = |detail| Err(Fault::at(&tenant, &node, seq, detail));
        if has_extra || claimed.is_none_or(|claimed| claimed != hash) {
            return fault(format!("{label} has been changed"));
        }
        if let (Some(of_node), Some(through)) = (text("of_node"), record["through"].as_u64())
            && record["type"] == EXPIRED
        {
            self.expired.insert((tenant.clone(), of_node), through);
        }
        let name = (tenant.clone(), node.clone());
        let first = match self.chains.get(&name) {
            None => seq,
            Some(Chain { last, .. }) if seq.checked_sub(1) != Some(*last) => {
                return fault(format!("{label} follows record {last}; some are missing or moved"));
            }
            Some(Chain { head, .. }) if record["previous"] != *head => {
                return fault(format!("the record before {label} has been replaced"));
            }
            Some(chain) => chain.first,
        };
        self.chains.insert(name, Chain { first, last: seq, head: hash.clone() });
        Ok(hash)
    }

    /// Returns the chains by tenant and node, if each begins where it should.
    pub fn finish(self) -> Result<BTreeMap<(String, String), Chain>, Fault> {
        for (name @ (tenant, node), Chain { first, .. }) in &self.chains {
            if first.saturating_sub(1) > self.expired.get(name).copied().unwrap_or(0) {
                let detail = format!(
                    "the records of {tenant:?} on {node:?} before {first} are missing, and did not expire"
                );
                return Err(Fault::at(tenant, node, *first, detail));
            }
        }
        Ok(self.chains)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn chain(records: &[Value]) -> Vec<String> {
        let mut head = None;
        let add = |(index, record): (usize, &Value)| {
            let mut record = record.clone();
            record["tenant"] = "t".into();
            record["node"] = "n".into();
            let (json, hash) = link(record, head.take());
            head = Some((index as i64 + 1, hash));
            json
        };
        records.iter().enumerate().map(add).collect()
    }

    fn verify(lines: &[&String]) -> Result<(u64, u64), Fault> {
        let mut verifier = Verifier::default();
        lines.iter().try_for_each(|line| verifier.check(line).map(drop))?;
        Ok(verifier.finish()?.into_values().map(|chain| (chain.first, chain.last)).next().unwrap())
    }

    #[test]
    fn a_change_a_gap_a_swap_and_a_cut_start_are_each_found() {
        let [a, b, c] = &chain(&[json!({"n": "a"}), json!({"n": "b"}), json!({"n": "c"})])[..]
        else {
            panic!()
        };
        let rewritten = &chain(&[json!({"n": "a"}), json!({"n": "x"})])[1];
        assert_eq!(verify(&[a, b, c]), Ok((1, 3)));
        for (lines, fault) in [
            (&[a, &b.replace("\"b\"", "\"x\""), c][..], "has been changed"),
            (&[a, &b.replacen('{', r#"{"n":"x","#, 1), c], "has been changed"),
            (&[a, rewritten, c], "has been replaced"),
            (&[a, c], "missing or moved"),
            (&[a, c, b], "missing or moved"),
            (&[b, c], "did not expire"),
        ] {
            assert!(verify(lines).unwrap_err().detail.contains(fault), "{fault}");
        }
    }

    #[test]
    fn a_start_may_be_cut_as_far_as_the_chain_itself_says() {
        let expiry = json!({"type": EXPIRED, "of_node": "n", "through": 1});
        let lines = chain(&[json!({}), json!({}), expiry]);
        assert_eq!(verify(&[&lines[1], &lines[2]]), Ok((2, 3)));
        assert!(verify(&[&lines[2]]).is_err());
    }
}
