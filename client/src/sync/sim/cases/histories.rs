//! A server whose history is not the one that the device remembers.

use tidemark_protocol::wire::{Op, Restore};

use super::{COPY_OF_Y, both_hold, pair};
use crate::sync::job::Job;
use crate::sync::sim::server::{Backend, Fate, Route};

#[test]
fn a_device_that_loses_its_state_makes_a_union_and_moves_only_what_is_missing() {
    let (mut x, mut y) = pair(&["same=long enough to show", "gone=1", "differs=2"]);
    y.stop();
    y.store = None;
    y.fs().remove("gone");
    y.fs().write("differs", "3");
    y.fs().write("new", "4");
    y.sync();
    assert_eq!(x.moved_bytes(), (2, 2));
    let copy = format!("differs{COPY_OF_Y}=3");
    both_hold(&mut x, &mut y, &[&copy, "differs=2", "gone=1", "new=4", "same=long enough to show"]);
}

#[test]
fn a_new_server_or_account_makes_a_union() {
    let (mut x, _) = pair(&["d/ours=1", "same=long enough to show"]);
    x.stop();
    let mut other = Backend::new(8, Default::default(), x.clock.clone());
    other.put("d/theirs", b"2", 1).unwrap();
    other.put("same", b"long enough to show", 5).unwrap();
    *x.wire.backend() = other;
    x.moved_bytes();
    x.sync();
    assert_eq!(x.listing(), ["d/ours=1", "d/theirs=2", "same=long enough to show"]);
    assert_eq!(x.on_server(), ["d", "d/ours", "d/theirs", "same"]);
    assert_eq!(x.moved_bytes(), (1, 1));
}

#[test]
fn a_restored_server_that_has_grown_past_the_cursor_gets_back_what_it_lost() {
    let (mut x, mut y) = pair(&["edited=1", "offline=2"]);
    let backup = x.wire.backend().back_up();
    x.fs().write("edited", "3");
    x.fs().write("d/lost", "4");
    x.sync();
    x.stop();
    x.fs().write("offline", "5");

    x.wire.backend().restore(backup);
    for version in 0..9 {
        y.fs().write("grown", version.to_string());
        y.sync();
    }
    both_hold(&mut x, &mut y, &["d/lost=4", "edited=3", "grown=8", "offline=5"]);
    assert_eq!(x.trash(), [""; 0]);
}

#[test]
fn an_edit_that_the_server_lost_does_not_overwrite_one_made_since() {
    let (mut x, mut y) = pair(&["a=1"]);
    let backup = x.wire.backend().back_up();
    y.fs().write("a", "lost");
    y.sync();
    x.wire.backend().restore(backup);
    x.fs().write("a", "since");
    both_hold(&mut x, &mut y, &[&format!("a{COPY_OF_Y}=lost"), "a=since"]);
}

#[test]
fn a_commit_that_a_failover_lost_before_the_feed_showed_it_goes_up_again() {
    let (mut x, mut y) = pair(&["a=1"]);
    x.fs().write("a", "2");
    x.fs().write("b", "3");
    assert!(x.run_until(|job| matches!(job, Job::Commit(_))));
    let backup = x.wire.backend().back_up();
    assert!(x.run_until(|job| matches!(job, Job::Follow(..))));
    x.stop();
    x.wire.backend().restore(backup);
    (0..5).for_each(|version| _ = x.wire.backend().put("c", &[b'0' + version], 1).unwrap());
    both_hold(&mut x, &mut y, &["a=2", "b=3", "c=4"]);
}

#[test]
fn after_its_cursor_has_expired_a_device_trashes_what_was_deleted_and_sends_its_edits() {
    let (mut x, mut y) = pair(&["d/gone=1", "edited=2", "both=3", "moved=4"]);
    y.stop();
    ["d", "both"].iter().for_each(|path| x.fs().remove(path));
    x.fs().rename("moved", "there");
    x.sync();
    let head = x.wire.backend().cursor().seq;
    x.wire.backend().trim(head);
    y.fs().write("edited", "5");
    y.fs().write("both", "6");
    both_hold(&mut y, &mut x, &["both=6", "edited=5", "there=4"]);
    assert_eq!(y.trash(), ["d/gone=1"]);
}

#[test]
fn a_rollback_just_after_a_cursor_has_expired_is_not_taken_for_deletes() {
    let (mut x, mut y) = pair(&[]);
    let mut backup = Some(x.wire.backend().back_up());
    y.fs().write("precious", "1");
    y.sync();
    y.stop();
    let head = x.wire.backend().put("later", b"2", 1).unwrap().cursor.seq;
    x.wire.backend().trim(head);
    y.wire.hook(move |route, server| {
        backup.take_if(|_| route == Route::Snapshot).into_iter().for_each(|it| server.restore(it));
        Fate::Pass
    });
    both_hold(&mut y, &mut x, &["precious=1"]);
}

#[test]
fn a_folder_restored_on_the_server_comes_back_with_all_that_it_held() {
    let (mut x, mut y) = pair(&["d/sub/a=1"]);
    x.fs().remove("d");
    both_hold(&mut x, &mut y, &[]);
    let restore = Restore { path: Some("d".to_owned()), ..Default::default() };
    x.wire.backend().op(Op::Restore(restore)).unwrap();
    both_hold(&mut x, &mut y, &["d/sub/a=1"]);
}
