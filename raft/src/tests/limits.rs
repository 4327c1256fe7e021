//! What happens at each bound on commands.

use futures::future::{join, join_all};
use futures::poll;
use tokio::task::coop::unconstrained;

use super::*;
use crate::propose::{
    ENTRY_BYTES, ENTRY_COMMANDS, MAX_ENTRIES_IN_FLIGHT, MAX_QUEUED_BYTES, MAX_QUEUED_COMMANDS,
    Proposals,
};
use crate::read::Reads;
use crate::{Cause, Error, MAX_COMMAND_BYTES};

/// What one key may have of the queue.
const ROOM: usize = MAX_QUEUED_COMMANDS / 2;

/// Proposes `copies` of a command before the group can take any, and counts those turned away.
async fn flood(node: &Node, command: &Command, copies: usize) -> usize {
    let proposals = (0..copies).map(|_| Box::pin(unconstrained(node.group.propose(command))));
    let mut accepted = Vec::new();
    for mut proposal in proposals {
        match poll!(&mut proposal) {
            std::task::Poll::Ready(result) => assert!(matches!(result, Err(Error::Overloaded))),
            std::task::Poll::Pending => accepted.push(proposal),
        }
    }
    let replies = join_all(accepted).await;
    assert!(replies.iter().all(Result::is_ok));
    copies - replies.len()
}

#[tokio::test]
async fn a_full_queue_turns_commands_away_and_recovers() {
    let (_dir, node) = Node::fresh().await;
    let before = node.group.status().applied;
    assert_eq!(flood(&node, &Command::Count, ROOM + 5).await, 5);
    let entries = node.group.status().applied - before;
    assert_eq!(entries as usize, ROOM / ENTRY_COMMANDS);
    assert_eq!(node.run(Command::Count).await.count as usize, ROOM + 1);
}

#[tokio::test]
async fn a_flood_under_one_key_neither_shuts_out_nor_holds_up_another() {
    let (_dir, node) = Node::fresh().await;
    let flood = flood(&node, &Command::Count, ROOM + 5);
    let (refused, quiet) =
        join(unconstrained(flood), node.run(Command::Delete("quiet".into()))).await;
    assert_eq!((refused, quiet.count), (5, 1), "it came last, and ran second");
}

#[tokio::test]
async fn the_queue_and_each_entry_are_bounded_in_bytes() {
    let (_dir, node) = Node::fresh().await;
    let big = put(b"big", &vec![1; ENTRY_BYTES]);
    let fit = (MAX_QUEUED_BYTES / codec::encode(&big).unwrap().len()).div_ceil(2);
    let before = node.group.status().applied;
    assert_eq!(flood(&node, &big, fit + 2).await, 2);
    assert_eq!((node.group.status().applied - before) as usize, fit);
    node.run(big).await;
}

#[tokio::test]
async fn an_oversized_command_is_refused_and_one_just_under_runs() {
    let (_dir, node) = Node::fresh().await;
    for bytes in [MAX_COMMAND_BYTES, codec::MAX_RECORD_BYTES] {
        let error = node.group.propose(&put(b"big", &vec![1; bytes])).await.unwrap_err();
        assert!(matches!(error, Error::TooLarge(size) if size > bytes), "{error}");
    }
    assert_eq!(node.read().await.get(b"big").unwrap(), None);
    node.run(put(b"big", &vec![1; MAX_COMMAND_BYTES - 16])).await;
    assert_eq!(node.read().await.get(b"big").unwrap().unwrap().len(), MAX_COMMAND_BYTES - 16);
}

#[tokio::test]
async fn at_the_deadline_a_sent_command_is_unknown_and_a_queued_one_is_not_done() {
    let (_dir, node) = Node::fresh().await;
    let gate = node.stall_apply().await;
    let (seat, deadline) = (&node.group.handle.seat, Duration::from_secs(2));
    let (proposals, batcher) = Proposals::new(seat.clone(), deadline);
    let (reads, rounds) = Reads::new(seat.clone(), deadline);
    tokio::spawn(join(batcher, rounds));

    let fills_an_entry = codec::encode(&put(b"sent", &vec![1; ENTRY_BYTES])).unwrap();
    let sent = (0..MAX_ENTRIES_IN_FLIGHT).map(|_| proposals.propose(0, fills_an_entry.clone()));
    let queued = proposals.propose(0, codec::encode(&Command::Count).unwrap());
    let (sent, queued, read) = tokio::join!(biased; join_all(sent), queued, reads.read());
    assert!(sent.iter().all(|sent| matches!(sent, Err(Error::OutcomeUnknown(Cause::Deadline)))));
    assert!(matches!(queued, Err(Error::Unavailable(Cause::Deadline))), "{queued:?}");
    assert!(matches!(read, Err(Error::Unavailable(Cause::Deadline))), "{read:?}");

    drop(gate);
    assert_eq!(node.run(Command::Count).await.count, 1, "the queued command never ran");
    assert!(node.group.view().get(b"sent").unwrap().is_some());
}

#[test]
fn a_small_disk_keeps_most_of_its_space_usable() {
    let small = Budget::for_disk(256 << 20);
    assert_eq!((small.reserve_bytes, small.memtable_bytes), (32 << 20, 2 << 20));
    assert_eq!(Budget::for_disk(u64::MAX).reserve_bytes, 512 << 20);
}
