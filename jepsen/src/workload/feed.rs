//! Batches go in, and readers follow the feed from node to node, in pages of odd sizes, sometimes
//! going back to a cursor that someone was given earlier. All must see one gapless sequence.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde::Serialize;
use tidemark_client::Client;
use tidemark_protocol::{Cursor, NamespaceId};

use super::{
    Actor, Counter, Event, Workload, blame, commits, events, labelled, odd_refusals, put_link,
};
use crate::history::{Log, Op};
use crate::service::Service;

const LONGEST_BATCH: usize = 5;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "f", content = "value", rename_all = "lowercase")]
enum Call {
    Append { label: u64, count: usize },
    Poll { after: u64 },
}

#[derive(Clone, Debug, Serialize)]
struct Reply {
    /// Of its cursor.
    seq: u64,
    events: Vec<Event>,
    more: bool,
}

pub(super) struct Feed {
    namespace: NamespaceId,
    log: Log<Call, Reply>,
    labels: Counter,
    /// By actor.
    places: RefCell<HashMap<usize, Cursor>>,
    given: RefCell<Vec<Cursor>>,
}

impl Workload for Feed {
    const NAME: &str = "feed";

    async fn open(service: &Service, _: &std::path::Path) -> Result<Self> {
        let namespace = service.new_namespace(Self::NAME).await?;
        let (log, labels, places, given) = Default::default();
        Ok(Self { namespace, log, labels, places, given })
    }

    async fn step(&self, actor: &mut Actor<'_>) {
        if actor.rng.random_bool(0.3) {
            actor.visit(actor.index);
            return self.append(actor).await;
        }
        if actor.rng.random_bool(0.2) {
            actor.roam();
        }
        let earlier = self.given.borrow().choose(&mut actor.rng).copied();
        if let Some(earlier) = earlier.filter(|_| actor.rng.random_bool(0.1)) {
            self.poll(actor, earlier).await;
        } else {
            let place = self.places.borrow().get(&actor.index).copied();
            let next = self.poll(actor, place.unwrap_or(Cursor::start(self.namespace))).await;
            self.places.borrow_mut().insert(actor.index, next);
        }
    }

    async fn check(&self, actor: &mut Actor<'_>) -> Result<Vec<String>> {
        let feed = events(actor.service, self.namespace).await?;
        Ok(check(&self.log.borrow(), &feed))
    }
}

impl Feed {
    async fn append(&self, actor: &mut Actor<'_>) {
        let (label, count) = (self.labels.next(), actor.rng.random_range(1..=LONGEST_BATCH));
        let ops = batch(label, count).map(|path| put_link(path, "x".to_owned())).collect();
        let request = async |node: &Client| {
            let cursor = node.commit(self.namespace, labelled(label, ops)).await?.cursor;
            self.given.borrow_mut().push(cursor);
            Ok(Reply { seq: cursor.seq.0, events: Vec::new(), more: false })
        };
        actor.perform(&self.log, Call::Append { label, count }, request).await;
    }

    /// Gives the cursor to go on from.
    async fn poll(&self, actor: &mut Actor<'_>, mut cursor: Cursor) -> Cursor {
        let call = Call::Poll { after: cursor.seq.0 };
        let limit = *[1, 2, 3, 7, 50].choose(&mut actor.rng).expect("not empty");
        let wait = Duration::from_secs(actor.rng.random_range(0..=1));
        let request = async |node: &Client| {
            let page = node.changes(cursor, Some(limit), wait).await?;
            cursor = page.next_cursor;
            self.given.borrow_mut().push(cursor);
            let events = page.changes.into_iter().map(Event::from).collect();
            Ok(Reply { seq: cursor.seq.0, events, more: page.has_more })
        };
        actor.perform(&self.log, call, request).await;
        cursor
    }
}

fn batch(label: u64, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |index| format!("{label}-{index}"))
}

fn check(ops: &[Op<Call, Reply>], feed: &[Event]) -> Vec<String> {
    if let Some((event, due)) = feed.iter().zip(1..).find(|(event, due)| event.seq != *due) {
        return vec![format!("the feed has seq {} where {due} is due", event.seq)];
    }
    let mut batches = HashMap::<_, Vec<_>>::new();
    for events in commits(feed) {
        batches.entry(events[0].label).or_default().push(events);
    }
    let mut complaints = odd_refusals(ops, |_, _| false);
    for op in ops {
        let verdict = match op.call {
            Call::Append { label, count } => {
                let landed = batches.remove(&Some(label)).unwrap_or_default();
                check_append(op, batch(label, count), &landed)
            }
            Call::Poll { after } => check_page(ops, op, after, feed),
        };
        complaints.extend(verdict.err().map(|what| blame(op, what)));
    }
    complaints.extend(batches.values().map(|stray| format!("no one sent {stray:?}")));
    complaints
}

fn check_append(
    op: &Op<Call, Reply>,
    paths: impl Iterator<Item = String>,
    landed: &[&[Event]],
) -> Result<(), &'static str> {
    let events = match landed {
        [] if op.outcome.ok().is_some() => return Err("acknowledged, but not in the feed"),
        [] => return Ok(()),
        [_] if !op.outcome.may_have_acted() => return Err("said not to be done, but in the feed"),
        [events] => events,
        _ => return Err("in the feed more than once"),
    };
    let last = &events[events.len() - 1];
    if last.seq != last.commit_seq || !paths.eq(events.iter().map(|event| event.path.clone())) {
        return Err("not whole in the feed");
    }
    match op.outcome.ok() {
        Some(reply) if reply.seq != last.seq => Err("not at the seq that was acknowledged"),
        _ => Ok(()),
    }
}

fn check_page(
    ops: &[Op<Call, Reply>],
    op: &Op<Call, Reply>,
    after: u64,
    feed: &[Event],
) -> Result<(), &'static str> {
    let Some(page) = op.outcome.ok() else { return Ok(()) };
    if feed.get(after as usize..page.seq as usize) != Some(&page.events) {
        return Err("the page is not the events between its two cursors");
    }
    if page.more {
        return Ok(());
    }
    if page.events.last().is_some_and(|last| last.seq != last.commit_seq) {
        return Err("the feed ended within a batch");
    }
    let earlier = ops.iter().filter(|other| other.ended < op.began);
    match earlier.filter_map(|other| other.outcome.ok()).any(|reply| reply.seq > page.seq) {
        true => Err("the feed ended short of what had been shown before"),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use tidemark_protocol::wire::Operation;

    use super::*;
    use crate::history::Outcome;
    use crate::history::op;

    fn feed() -> Vec<Event> {
        let event = |(path, seq)| Event {
            seq,
            commit_seq: 3,
            label: Some(0),
            operation: Operation::Create,
            path,
        };
        batch(0, 3).zip(1..).map(event).collect()
    }

    fn reply(seq: u64, seqs: &[usize], more: bool) -> Outcome<Reply> {
        let events = seqs.iter().map(|seq| feed()[seq - 1].clone()).collect();
        Outcome::Ok(Reply { seq, events, more })
    }

    fn append() -> Op<Call, Reply> {
        op(0..1, Call::Append { label: 0, count: 3 }, reply(3, &[], false))
    }

    #[test]
    fn a_page_may_end_early_only_if_it_says_so() {
        let cases = [
            (reply(3, &[1, 2, 3], false), true),
            (reply(2, &[1, 2], true), true),
            (reply(2, &[1, 2], false), false),
            (reply(0, &[], false), false),
            (reply(3, &[1, 3], false), false),
            (reply(3, &[1, 2, 2, 3], false), false),
            (reply(3, &[2, 1, 3], false), false),
        ];
        for (page, is_sound) in cases {
            let ops = [append(), op(2..3, Call::Poll { after: 0 }, page)];
            assert_eq!(check(&ops, &feed()).is_empty(), is_sound, "{:?}", ops[1]);
        }
    }

    #[test]
    fn a_batch_that_is_lost_cut_or_never_sent_is_noticed() {
        assert!(!check(&[append()], &[]).is_empty());
        assert!(!check(&[append()], &feed()[..2]).is_empty());
        assert!(!check(&[], &feed()).is_empty());
    }
}
