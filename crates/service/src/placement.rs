//! Chooses the node of a fleet that starts a new session, run or kernel.

use std::sync::Arc;

use async_trait::async_trait;
use glovebox_platform::cluster::{Candidate, Fleet, Peer};

/// Why a node has not taken new work that another node might take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// The node has no free slot, or too little memory. Waiting in its queue may help.
    Full,
    /// The node cannot give the isolation that is asked for.
    IsolationUnavailable,
    /// The node is draining, is out of reach, or lacks a browser or a language.
    Other,
}

/// A request that starts something, and that any node could answer.
#[async_trait]
pub trait NewWork: Sync {
    /// What the client is sent.
    type Answer;

    /// Offers the work to a peer or, with `None`, to this node. A node that is full refuses at once.
    async fn offer(&self, node: Option<&Arc<Peer>>) -> Result<Self::Answer, Refusal>;

    /// Gives the work to a peer or, with `None`, to this node. It waits in that node's queue.
    async fn queue(&self, node: Option<&Arc<Peer>>) -> Self::Answer;
}

/// Tries this node, then the nodes that have room, and at last waits in the queue of one that is only full.
pub async fn place<W: NewWork>(fleet: &Fleet, work: &W) -> W::Answer {
    let refusal = match work.offer(None).await {
        Ok(answer) => return answer,
        Err(refusal) => refusal,
    };
    let can_wait_here = refusal == Refusal::Full;
    let candidates =
        fleet.candidates(refusal == Refusal::IsolationUnavailable).await.unwrap_or_default();
    let mut first_full = None;
    for Candidate { peer, has_room } in candidates {
        // A node without room is asked too if the work cannot wait here, to learn whether it could there.
        if !has_room && can_wait_here {
            continue;
        }
        match work.offer(Some(&peer)).await {
            Ok(answer) => return answer,
            Err(Refusal::Full) => first_full = first_full.or(Some(peer)),
            Err(_) => {}
        }
    }
    work.queue(first_full.as_ref().filter(|_| !can_wait_here)).await
}
