//! Two hands on one file: another device's, or the user's own while the sync has it.

use super::{COPY_OF_Y, both_hold, pair};
use crate::sync::job::{Batch, Job};
use crate::sync::sim::disk::Call;
use crate::sync::sim::server::{Fate, Route};

fn is_download(job: &Job) -> bool {
    matches!(job, Job::Transfer(_, Batch::Download(..)))
}

#[test]
fn two_edits_of_one_file_make_a_conflicted_copy() {
    let (mut x, mut y) = pair(&["a.txt=base"]);
    x.fs().write("a.txt", "from x");
    y.fs().write("a.txt", "from y");
    let copy = format!("a{COPY_OF_Y}.txt");
    both_hold(&mut x, &mut y, &[&format!("{copy}=from y"), "a.txt=from x"]);
    assert_eq!(x.run().conflicts, [copy]);
}

#[test]
fn an_edit_that_loses_the_race_to_commit_becomes_a_conflicted_copy() {
    let (mut x, mut y) = pair(&["a=base"]);
    y.fs().write("a", "from y");
    assert!(y.run_until(|job| matches!(job, Job::Commit(_))));
    x.fs().write("a", "from x");
    both_hold(&mut x, &mut y, &[&format!("a{COPY_OF_Y}=from y"), "a=from x"]);
}

#[test]
fn an_edit_wins_over_a_delete_and_keeps_its_history_whichever_is_first() {
    for edit_first in [true, false] {
        let (mut x, mut y) = pair(&["a=base"]);
        let (editor, deleter) = if edit_first { (&x, &y) } else { (&y, &x) };
        editor.fs().write("a", "edited");
        deleter.fs().remove("a");
        both_hold(&mut x, &mut y, &["a=edited"]);
        assert_eq!(x.wire.backend().versions("a"), 2);
    }
}

#[test]
fn the_same_edit_on_two_devices_makes_no_copy_and_one_version() {
    let (mut x, mut y) = pair(&["a=base"]);
    for device in [&x, &y] {
        device.fs().write("a", "same");
        device.fs().write("new/b", "same too");
    }
    both_hold(&mut x, &mut y, &["a=same", "new/b=same too"]);
    assert_eq!(x.wire.backend().versions("a"), 2);
}

#[test]
fn the_same_bytes_cut_another_way_are_no_conflict_and_no_upload() {
    let content = "long enough for a long manifest";
    let (mut x, mut y) = pair(&[]);
    y.fs().write("a", content);
    y.stop();
    x.wire.backend().put("a", content.as_bytes(), 1).unwrap();
    x.moved_bytes();
    y.sync();
    assert_eq!(x.moved_bytes(), (0, 0));

    y.fs().write("a", content);
    both_hold(&mut x, &mut y, &[&format!("a={content}")]);
    assert_eq!(x.wire.backend().versions("a"), 1);
}

#[test]
fn a_lost_reply_makes_no_copy_and_no_second_version_though_the_user_edits_on() {
    let (mut x, mut y) = pair(&["a=1"]);
    x.wire.doom(Route::Commit, 3, Fate::LoseReply);
    x.fs().write("a", "2");
    assert!(x.run_until(|job| matches!(job, Job::Commit(_))));
    x.fs().write("a", "3");
    both_hold(&mut x, &mut y, &["a=3"]);
    assert_eq!(x.wire.backend().versions("a"), 3);
}

#[test]
fn an_edit_that_keeps_size_and_mtime_is_seen() {
    let (mut x, mut y) = pair(&["a=one"]);
    x.stop();
    x.fs().write_keeping_mtime("a", "two");
    both_hold(&mut x, &mut y, &["a=two"]);
}

#[test]
fn an_edit_that_keeps_size_and_mtime_survives_a_remote_change_though_no_hint_comes() {
    let (mut x, mut y) = pair(&["a=one"]);
    x.clock.advance(std::time::Duration::from_secs(1));
    y.fs().write_keeping_mtime("a", "two");
    y.fs().events.clear();
    x.fs().write("a", "far");
    both_hold(&mut x, &mut y, &[&format!("a{COPY_OF_Y}=two"), "a=far"]);
}

#[test]
fn a_second_write_within_one_tick_of_a_coarse_clock_is_seen() {
    use crate::sync::sim::fs::Ways;
    let (mut x, mut y) = super::pair_of(Default::default(), [Ways::FAT; 2], &[]);
    x.fs().write("a", "one");
    x.deliver_hints();
    for _ in 0..5 {
        x.clock.advance(std::time::Duration::from_millis(20));
        x.step();
        x.next_job().into_iter().for_each(|index| x.run_job(index));
    }
    let stamp = x.fs().stamp("a");
    x.fs().write("a", "two");
    assert_eq!(x.fs().stamp("a"), stamp);
    both_hold(&mut x, &mut y, &["a=two"]);
}

#[test]
fn a_file_that_changes_during_its_upload_is_committed_only_from_a_stable_read() {
    let (mut x, mut y) = pair(&[]);
    x.fs().write("a", "aaaaaaaa");
    let mut reads = 0;
    x.disk.hook(move |call, _, fs| {
        reads += usize::from(call == Call::Read);
        if call == Call::Read && reads == 2 {
            fs.write("a", "bbbbbbbb");
        }
        Ok(())
    });
    both_hold(&mut x, &mut y, &["a=bbbbbbbb"]);
    assert_eq!(x.wire.backend().versions("a"), 1);
}

#[test]
fn an_edit_during_a_download_survives_beside_it() {
    let (mut x, mut y) = pair(&["a=base"]);
    x.fs().write("a", "from x");
    x.sync();
    assert!(y.run_until(is_download));
    y.fs().write("a", "from y");
    both_hold(&mut x, &mut y, &[&format!("a{COPY_OF_Y}=from y"), "a=from x"]);
}

#[test]
fn an_edit_between_the_last_check_and_the_rename_survives() {
    let (mut x, mut y) = pair(&["replaced=base", "deleted=base"]);
    x.fs().write("replaced", "from x");
    y.disk.before(Call::Rename, "replaced", |fs| fs.write("replaced", "from y"));
    let copy = format!("replaced{COPY_OF_Y}=from y");
    both_hold(&mut x, &mut y, &["deleted=base", &copy, "replaced=from x"]);

    x.fs().remove("deleted");
    y.disk.before(Call::Rename, "deleted", |fs| fs.write("deleted", "late"));
    both_hold(&mut x, &mut y, &["deleted=late", &copy, "replaced=from x"]);
}

#[test]
fn a_file_made_just_before_a_download_takes_its_name_survives() {
    let (mut x, mut y) = pair(&[]);
    x.fs().write("new", "from x");
    y.disk.before(Call::Rename, "new", |fs| fs.write("new", "from y"));
    both_hold(&mut x, &mut y, &[&format!("new{COPY_OF_Y}=from y"), "new=from x"]);
}

#[test]
fn a_child_added_or_edited_in_a_deleted_folder_survives_with_its_parents_alone() {
    for delete_first in [true, false] {
        let (mut x, mut y) = pair(&["d/old=1", "d/sub/edited=2", "d/sub/old=3", "d/other/old=4"]);
        let (deleter, writer) = if delete_first { (&x, &y) } else { (&y, &x) };
        deleter.fs().remove("d");
        writer.fs().write("d/sub/edited", "5");
        writer.fs().write("d/new/added", "6");
        both_hold(&mut x, &mut y, &["d/new/added=6", "d/sub/edited=5"]);
    }
}

#[test]
fn a_folder_delete_covers_only_what_its_author_saw() {
    let (mut x, mut y) = pair(&["d/old=1"]);
    y.fs().remove("d");
    assert!(y.run_until(|job| matches!(job, Job::Commit(_))));
    x.fs().write("d/new", "2");
    both_hold(&mut x, &mut y, &["d/new=2"]);
}

#[test]
fn a_chmod_and_an_edit_elsewhere_are_no_conflict() {
    let (mut x, mut y) = pair(&["a=1"]);
    x.fs().chmod("a", true);
    y.fs().write("a", "2");
    both_hold(&mut x, &mut y, &["a=2"]);
    assert!([x, y].iter().all(|device| device.fs().walk("")[0].1.executable));
}
