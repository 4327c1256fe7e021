//! Replays the feed through the model, and then finds each answer's place in that order.
//!
//! An answer must fit the tree at some seq that real time allows: not before anything that was
//! answered before it was asked, and not after any commit that was asked after it was answered.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use super::model::Model;
use super::{Call, Reply};
use crate::history::{Op, Outcome};
use crate::workload::{Event, blame, commits};

type TreeOp = Op<Call, Reply>;

struct Replay<'a> {
    /// The tree after each commit, by its last seq.
    trees: BTreeMap<u64, Model>,
    /// The commits that made events, by label, each with its last seq.
    effective: HashMap<u64, (&'a TreeOp, u64)>,
}

pub(super) fn check(ops: &[TreeOp], feed: &[Event]) -> Vec<String> {
    match replay(ops, feed) {
        Ok(replay) => {
            let complaint = |op| Some(blame(op, replay.place(op, replay.window(ops, op)).err()?));
            ops.iter().filter_map(complaint).collect()
        }
        Err(complaint) => vec![complaint],
    }
}

fn replay<'a>(ops: &'a [TreeOp], feed: &[Event]) -> Result<Replay<'a>, String> {
    let by_label = ops.iter().filter_map(|op| match &op.call {
        Call::Commit { label, edits } => Some((*label, (op, edits))),
        _ => None,
    });
    let mut unused: HashMap<_, _> = by_label.collect();
    let mut tree = Model::default();
    let mut replay = Replay { trees: [(0, tree.clone())].into(), effective: HashMap::new() };
    for events in commits(feed) {
        let Event { commit_seq: seq, label, .. } = events[0];
        let Some((label, (op, edits))) = label.and_then(|label| unused.remove_entry(&label)) else {
            return Err(format!("the commit at seq {seq} was never sent, or took effect twice"));
        };
        if !op.outcome.may_have_acted() {
            return Err(blame(op, format!("{:?}, yet it is at seq {seq}", op.outcome)));
        }
        let effects: Vec<_> = events.iter().map(|it| (it.operation, it.path.clone())).collect();
        match tree.commit(edits) {
            Ok((after, expected)) if expected == effects => tree = after,
            other => {
                let expected = other.map(|(_, effects)| effects);
                return Err(blame(
                    op,
                    format!("at seq {seq} it did {effects:?}, not {expected:?}"),
                ));
            }
        }
        replay.trees.insert(seq, tree.clone());
        replay.effective.insert(label, (op, seq));
    }
    Ok(replay)
}

impl Replay<'_> {
    /// The seqs that the namespace can have been at while `op` was in flight.
    fn window(&self, ops: &[TreeOp], op: &TreeOp) -> RangeInclusive<u64> {
        let earlier = ops.iter().filter(|other| other.ended < op.began);
        let floor = earlier.filter_map(|other| Some(other.outcome.ok()?.seq)).max();
        let later = self.effective.values().filter(|(other, _)| other.began > op.ended);
        floor.unwrap_or(0)..=later.map(|(_, seq)| seq - 1).min().unwrap_or(u64::MAX)
    }

    fn place(&self, op: &TreeOp, window: RangeInclusive<u64>) -> Result<(), String> {
        let landed = match op.call {
            Call::Commit { label, .. } => self.effective.get(&label).map(|&(_, seq)| seq),
            _ => None,
        };
        match (&op.outcome, landed) {
            (_, Some(seq)) if seq <= *window.start() => {
                Err(format!("it is at seq {seq}, but {} was shown before it began", window.start()))
            }
            (Outcome::Ok(reply), Some(seq)) if reply.seq != seq => {
                Err(format!("it was acknowledged at seq {}, but is at {seq}", reply.seq))
            }
            (Outcome::Ok(reply), None) if !window.contains(&reply.seq) => {
                Err(format!("it saw seq {}, while the namespace was in {window:?}", reply.seq))
            }
            (Outcome::Ok(reply), None) => match self.trees.get(&reply.seq) {
                Some(tree) if shows(tree, &op.call, reply) => Ok(()),
                Some(_) => Err(format!("the tree and the feed do not bear out {reply:?}")),
                None => Err(format!("no commit in the feed ends at its seq, {}", reply.seq)),
            },
            (&Outcome::Refused(code), _) => {
                let mut trees =
                    self.trees.range(window.start()..).take_while(|it| window.contains(it.0));
                let refuses = |(_, tree): (_, &Model)| match &op.call {
                    Call::Commit { edits, .. } => tree.commit(edits).err() == Some(code),
                    Call::List(folder) => tree.list(folder) == Err(code),
                    Call::Snapshot => false,
                };
                let complaint = || format!("no tree in {window:?} refuses it with {code}");
                trees.any(refuses).then_some(()).ok_or_else(complaint)
            }
            _ => Ok(()),
        }
    }
}

/// Whether a call that made no event would get this reply from this tree.
fn shows(tree: &Model, call: &Call, reply: &Reply) -> bool {
    match call {
        Call::Commit { edits, .. } => tree.commit(edits).is_ok_and(|(_, it)| it.is_empty()),
        Call::List(folder) => tree.list(folder).is_ok_and(|listed| listed == reply.entries),
        Call::Snapshot => tree.visible() == reply.entries,
    }
}

#[cfg(test)]
mod tests {
    use tidemark_protocol::Code;
    use tidemark_protocol::wire::Operation;

    use super::super::model::Edit;
    use super::*;
    use crate::history::op;

    fn seen(seq: u64, folders: &[&str]) -> Outcome<Reply> {
        let entries = folders.iter().map(|path| (path.to_string(), None)).collect();
        Outcome::Ok(Reply { seq, entries })
    }

    fn mkdir(label: u64, path: &str) -> Call {
        Call::Commit { label, edits: vec![Edit::Mkdir(path.to_owned())] }
    }

    fn created(seq: u64, label: u64, path: &str) -> Event {
        let (label, path) = (Some(label), path.to_owned());
        Event { seq, commit_seq: seq, label, operation: Operation::Create, path }
    }

    #[test]
    fn a_read_must_fit_the_tree_of_its_time() {
        let list = |path: &str| Call::List(path.to_owned());
        let cases = [
            (op(11..12, list(""), seen(0, &[])), true),
            (op(30..31, list(""), seen(1, &["a"])), true),
            (op(11..12, list("a"), Outcome::Refused(Code::NotFound)), true),
            (op(30..31, list(""), seen(0, &[])), false),
            (op(0..1, Call::Snapshot, seen(1, &["a"])), false),
            (op(30..31, Call::Snapshot, seen(1, &["b"])), false),
            (op(30..31, list("a"), Outcome::Refused(Code::NotFound)), false),
        ];
        for (read, is_sound) in cases {
            let ops = [op(10..20, mkdir(0, "a"), seen(1, &[])), read];
            assert_eq!(check(&ops, &[created(1, 0, "a")]).is_empty(), is_sound, "{:?}", ops[1]);
        }
    }

    #[test]
    fn commits_must_be_in_the_feed_once_and_in_the_order_of_time() {
        let ops = [op(0..1, mkdir(0, "a"), seen(1, &[])), op(2..3, mkdir(1, "b"), seen(2, &[]))];
        let (a, b) = (|seq| created(seq, 0, "a"), |seq| created(seq, 1, "b"));
        assert!(check(&ops, &[a(1), b(2)]).is_empty());
        for feed in [vec![a(1)], vec![b(1), a(2)], vec![a(1), b(2), b(3)]] {
            assert!(!check(&ops, &feed).is_empty(), "{feed:?}");
        }
        let failed = op(0..1, mkdir(0, "a"), Outcome::Failed(String::new()));
        assert!(!check(&[failed], &[a(1)]).is_empty());
    }
}
