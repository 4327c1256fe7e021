//! Each idempotency key is sent several times, by several actors to several nodes, both at once and
//! much later. Its commit makes a name and deletes it, so it would succeed again if it were run again.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use rand::RngExt;
use serde::Serialize;
use tidemark_client::Client;
use tidemark_protocol::NamespaceId;
use tidemark_protocol::wire::{Commit, Committed};

use super::{
    Actor, Counter, Event, Workload, blame, commits, delete, events, labelled, odd_refusals,
    put_link,
};
use crate::history::{Log, Op};
use crate::service::Service;

const SENDS_PER_KEY: u64 = 3;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "f", content = "value", rename_all = "lowercase")]
enum Call {
    Send(u64),
}

pub(super) struct Retries {
    namespace: NamespaceId,
    log: Log<Call, Committed>,
    sends: Counter,
}

impl Workload for Retries {
    const NAME: &str = "retry";

    async fn open(service: &Service, _: &std::path::Path) -> Result<Self> {
        let namespace = service.new_namespace(Self::NAME).await?;
        Ok(Self { namespace, log: Log::default(), sends: Counter::default() })
    }

    async fn step(&self, actor: &mut Actor<'_>) {
        let newest = self.sends.next() / SENDS_PER_KEY;
        let is_late = actor.rng.random_bool(0.2);
        let key = if is_late { actor.rng.random_range(..=newest) } else { newest };
        self.send(actor, key).await;
    }

    async fn check(&self, actor: &mut Actor<'_>) -> Result<Vec<String>> {
        let in_doubt = |op: &Op<Call, _>| op.outcome.ok().is_none().then_some(op.call);
        let in_doubt: Vec<_> = self.log.borrow().iter().filter_map(in_doubt).collect();
        for Call::Send(key) in in_doubt {
            actor.roam();
            self.send(actor, key).await;
        }
        let feed = events(actor.service, self.namespace).await?;
        Ok(check(&self.log.borrow(), &feed))
    }
}

impl Retries {
    async fn send(&self, actor: &mut Actor<'_>, key: u64) {
        let ops = vec![put_link(key.to_string(), "x".to_owned()), delete(key.to_string())];
        let commit = Commit { idempotency_key: Some(key.to_string()), ..labelled(key, ops) };
        let request = async |node: &Client| node.commit(self.namespace, commit).await;
        actor.perform(&self.log, Call::Send(key), request).await;
    }
}

fn check(ops: &[Op<Call, Committed>], feed: &[Event]) -> Vec<String> {
    let mut landings = HashMap::<_, Vec<u64>>::new();
    for events in commits(feed) {
        landings.entry(events[0].label).or_default().push(events[0].commit_seq);
    }
    let mut sends = BTreeMap::<_, Vec<_>>::new();
    for op @ Op { call: Call::Send(key), .. } in ops {
        sends.entry(*key).or_default().push(op);
    }
    let complaint = |(key, sends): (u64, Vec<&Op<Call, Committed>>)| {
        let seqs = landings.get(&Some(key)).map_or(&[][..], Vec::as_slice);
        let answers: Vec<_> = sends.iter().filter_map(|op| op.outcome.ok()).collect();
        let what = if seqs.len() > 1 {
            "the key acted more than once"
        } else if answers.iter().any(|answer| *answer != answers[0]) {
            "the key got different answers"
        } else if answers.first().is_some_and(|answer| seqs != [answer.cursor.seq.0]) {
            "the key did not act where it was acknowledged"
        } else if !seqs.is_empty() && !sends.iter().any(|op| op.outcome.may_have_acted()) {
            "the key acted, though each attempt was said not to be done"
        } else {
            return None;
        };
        Some(blame(sends[0], format!("{what}; it is at seqs {seqs:?}")))
    };
    sends.into_iter().filter_map(complaint).chain(odd_refusals(ops, |_, _| false)).collect()
}

#[cfg(test)]
mod tests {
    use tidemark_protocol::wire::Operation;
    use tidemark_protocol::{Cursor, Seq};

    use super::*;
    use crate::history::{Outcome, op};

    fn is_sound(answered_at: &[u64], landed_at: &[u64]) -> bool {
        let send = |&seq| {
            let cursor = Cursor { seq: Seq(seq), ..Cursor::start(NamespaceId(1)) };
            op(0..1, Call::Send(0), Outcome::Ok(Committed { results: Vec::new(), cursor }))
        };
        let (label, operation) = (Some(0), Operation::Create);
        let event = |&seq| Event { seq, commit_seq: seq, label, operation, path: String::new() };
        let ops: Vec<_> = answered_at.iter().map(send).collect();
        check(&ops, &landed_at.iter().map(event).collect::<Vec<_>>()).is_empty()
    }

    #[test]
    fn a_key_acts_once_and_gets_one_answer() {
        assert!(is_sound(&[1, 1], &[1]));
        assert!(!is_sound(&[1, 1], &[1, 2]));
        assert!(!is_sound(&[1, 2], &[1]));
        assert!(!is_sound(&[1], &[]));
    }
}
