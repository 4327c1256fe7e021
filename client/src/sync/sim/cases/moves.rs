//! Renames, and what only looks like one.

use super::{COPY_OF_Y, both_hold, pair, pair_of};
use crate::sync::job::{Batch, Job};
use crate::sync::sim::Device;
use crate::sync::sim::fs::Ways;

fn id(device: &Device, path: &str) -> tidemark_protocol::EntryId {
    device.wire.backend().entry(path).file_id
}

#[test]
fn a_save_by_renaming_over_the_old_file_is_a_new_version_of_it() {
    let (mut x, mut y) = pair(&["a=1"]);
    let original = id(&x, "a");
    x.fs().write("a.tmp", "2");
    x.fs().rename("a.tmp", "a");
    both_hold(&mut x, &mut y, &["a=2"]);

    // So slowly that the draft is synced first.
    x.fs().write("a.tmp", "3");
    x.sync();
    x.fs().rename("a.tmp", "a");
    both_hold(&mut x, &mut y, &["a=3"]);

    x.fs().rename("a", "a.bak");
    x.fs().write("a", "4");
    both_hold(&mut x, &mut y, &["a.bak=3", "a=4"]);
    assert_eq!((id(&x, "a"), x.wire.backend().versions("a")), (original, 4));
}

#[test]
fn an_edit_follows_a_rename_of_its_file_or_of_a_folder_above_it() {
    for rename_first in [true, false] {
        let (mut x, mut y) = pair(&["d/a=1", "d/still=unmoved bytes", "b=2"]);
        let (mover, editor) = if rename_first { (&x, &y) } else { (&y, &x) };
        mover.fs().rename("d", "e");
        mover.fs().rename("b", "c");
        editor.fs().write("d/a", "3");
        editor.fs().write("b", "4");
        both_hold(&mut x, &mut y, &["c=4", "e/a=3", "e/still=unmoved bytes"]);
        assert_eq!(x.moved_bytes(), (2, 2));
    }
}

#[test]
fn a_rename_during_a_transfer_moves_no_bytes_again() {
    let (mut x, mut y) = pair(&["d/"]);
    x.fs().write("d/a", "content");
    assert!(x.run_until(|job| matches!(job, Job::Commit(_))));
    x.fs().rename("d/a", "d/b");
    x.sync();
    assert!(y.run_until(|job| matches!(job, Job::Transfer(_, Batch::Download(..)))));
    y.fs().rename("d", "e");
    x.fs().rename("d/b", "d/c");
    both_hold(&mut x, &mut y, &["e/c=content"]);
    assert_eq!(x.moved_bytes(), (7, 7));
}

#[test]
fn histories_follow_files_whose_names_swap_or_rotate() {
    let (mut x, mut y) = pair(&["a=1", "b=2", "c/inner=3"]);
    let before = ["a", "b", "c"].map(|path| id(&x, path));
    for (from, to) in [("a", "spare"), ("b", "a"), ("c", "b"), ("spare", "c")] {
        x.fs().rename(from, to);
    }
    both_hold(&mut x, &mut y, &["a=2", "b/inner=3", "c=1"]);
    assert_eq!(["c", "a", "b"].map(|path| id(&x, path)), before);
    assert_eq!(x.moved_bytes(), (0, 0));
}

#[test]
fn a_folder_and_its_child_can_trade_places() {
    let (mut x, mut y) = pair(&["a/outer=1", "a/a/inner=2"]);
    for (from, to) in [("a/a", "spare"), ("a", "spare/a"), ("spare", "a")] {
        x.fs().rename(from, to);
    }
    both_hold(&mut x, &mut y, &["a/a/outer=1", "a/inner=2"]);
    assert_eq!(x.moved_bytes(), (0, 0));
}

#[test]
fn moves_that_cross_make_no_cycle_and_the_first_stands() {
    let (mut x, mut y) = pair(&["a/one=1", "b/two=2"]);
    x.fs().rename("a", "b/a");
    y.fs().rename("b", "a/b");
    both_hold(&mut x, &mut y, &["b/a/one=1", "b/two=2"]);
}

#[test]
fn two_files_moved_to_one_name_both_survive() {
    let (mut x, mut y) = pair(&["a=1", "b=2"]);
    x.fs().rename("a", "c");
    y.fs().rename("b", "c");
    both_hold(&mut x, &mut y, &[&format!("c{COPY_OF_Y}=2"), "c=1"]);
}

#[test]
fn what_was_moved_out_of_a_deleted_folder_survives() {
    let (mut x, mut y) = pair(&["d/sub/kept=1", "d/gone=2"]);
    x.fs().remove("d");
    y.fs().rename("d/sub", "sub");
    both_hold(&mut x, &mut y, &["sub/kept=1"]);
}

#[test]
fn a_file_becomes_a_folder_and_back() {
    let (mut x, mut y) = pair(&["a=1"]);
    x.fs().rename("a", "spare");
    x.fs().rename("spare", "a/inner");
    both_hold(&mut x, &mut y, &["a/inner=1"]);
    x.fs().rename("a/inner", "spare");
    x.fs().rename("spare", "a");
    both_hold(&mut x, &mut y, &["a=1"]);
    assert_eq!(x.moved_bytes(), (0, 0));
}

#[test]
fn unsynced_content_in_the_way_of_a_change_of_kind_is_kept() {
    let (mut x, mut y) = pair(&["file=1", "folder/old=2"]);
    x.fs().remove("file");
    x.fs().write("file/inner", "3");
    x.fs().remove("folder");
    x.fs().write("folder", "4");
    y.fs().write("file", "5");
    y.fs().write("folder/new", "6");
    let copies = [format!("file{COPY_OF_Y}=5"), format!("folder{COPY_OF_Y}/new=6")];
    both_hold(&mut x, &mut y, &[&copies[0], "file/inner=3", &copies[1], "folder=4"]);
}

#[test]
fn a_reused_inode_is_not_taken_for_a_rename() {
    for ways in [Ways::LINUX, Ways::FAT] {
        let (mut x, mut y) = pair_of(Default::default(), [ways; 2], &["old=1"]);
        let (inode, original) = (x.fs().stamp("old").inode, id(&x, "old"));
        x.fs().remove("old");
        x.fs().write("new", "2");
        assert_eq!(x.fs().stamp("new").inode, inode);
        both_hold(&mut x, &mut y, &["new=2"]);
        assert_ne!(id(&x, "new"), original);
    }
}
