//! Verifies the hash chains of the stored log.

use std::collections::BTreeSet;
use std::sync::Arc;

use glovebox_api::Error;
use glovebox_api::security::{AuditChain, ChainBreak, Verification};
use glovebox_store::Store;
use glovebox_store::audit::{RecordRow, Search};
use glovebox_store::chain::{Chain, Fault, Position, Verifier};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

/// Reads the log, and checks every record.
#[derive(Clone)]
pub struct LogVerifier {
    store: Store,
    /// Verifications take turns with each batch of records, so together they use at most one processor.
    turn: Arc<Semaphore>,
}

/// One pass over the log, as far as it has come.
struct Pass {
    verifier: Verifier,
    missing_heads: BTreeSet<String>,
    records: u64,
    broken: Option<ChainBreak>,
}

impl LogVerifier {
    pub fn new(store: Store) -> Self {
        Self { store, turn: Arc::new(Semaphore::new(1)) }
    }

    /// Verifies the chains that `search` selects, which must contain the hashes `heads`.
    pub async fn verify(&self, search: &Search, heads: &[String]) -> Result<Verification, Error> {
        let first = self.read_once(search, heads).await?;
        // Records that expire during a pass look like a gap, but real damage is there in the next too.
        if first.ok { Ok(first) } else { self.read_once(search, heads).await }
    }

    async fn read_once(&self, search: &Search, heads: &[String]) -> Result<Verification, Error> {
        let mut pass = Pass {
            verifier: Verifier::default(),
            missing_heads: heads.iter().map(|hash| hash.to_ascii_lowercase()).collect(),
            records: 0,
            broken: None,
        };
        let mut export = self.store.export(search.clone()).await?;
        while pass.broken.is_none() {
            let _turn = self.turn.acquire().await.map_err(Error::internal)?;
            let Some(rows) = export.next().await? else { break };
            pass = spawn_blocking(move || pass.check(rows)).await.map_err(Error::internal)?;
        }
        Ok(pass.finish())
    }
}

impl Pass {
    fn check(mut self, rows: Vec<RecordRow>) -> Self {
        for row in rows {
            match self.verifier.check(&row.record) {
                Ok(hash) => {
                    self.missing_heads.remove(&hash);
                    self.records += 1;
                }
                Err(fault) => {
                    let hash = Some(row.hash).filter(|hash| !hash.is_empty());
                    self.broken = Some(ChainBreak { hash, ..describe(fault) });
                    break;
                }
            }
        }
        self
    }

    fn finish(self) -> Verification {
        let records = self.records;
        match self.into_chains() {
            Ok(chains) => Verification { ok: true, records, chains, broken: None },
            Err(broken) => {
                Verification { ok: false, records, chains: Vec::new(), broken: Some(broken) }
            }
        }
    }

    fn into_chains(self) -> Result<Vec<AuditChain>, ChainBreak> {
        if let Some(broken) = self.broken {
            return Err(broken);
        }
        let chains = self.verifier.finish().map_err(describe)?;
        if let Some(head) = self.missing_heads.first() {
            let detail = format!(
                "no record has the hash {head}; the log has been cut or rewritten, or that record has expired"
            );
            return Err(ChainBreak { detail, ..ChainBreak::default() });
        }
        let to_api = |((tenant, node), Chain { first, last, head })| AuditChain {
            tenant,
            node,
            first,
            last,
            head,
        };
        Ok(chains.into_iter().map(to_api).collect())
    }
}

fn describe(Fault { position, detail }: Fault) -> ChainBreak {
    match position {
        Some(Position { tenant, node, seq }) => ChainBreak {
            tenant: Some(tenant),
            node: Some(node),
            seq: Some(seq),
            hash: None,
            detail,
        },
        None => ChainBreak { detail, ..ChainBreak::default() },
    }
}
