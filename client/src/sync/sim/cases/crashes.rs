//! A crash at any point resumes from what was saved.

use super::{both_hold, pair, pair_of};
use crate::sync::job::Job;
use crate::sync::sim::crash;
use crate::sync::sim::disk::Call;
use crate::sync::sim::fs::Ways;
use crate::sync::sim::server::{Fate, Route};

#[test]
fn a_crash_between_upload_and_commit_reads_and_sends_nothing_again() {
    let (mut x, mut y) = pair(&["old=unchanged"]);
    x.fs().write("a", "content");
    assert!(x.run_until(|job| matches!(job, Job::Commit(_))));
    x.stop();
    x.disk.read_bytes();
    x.wire.doom(Route::Upload, usize::MAX, Fate::LoseRequest);
    both_hold(&mut x, &mut y, &["a=content", "old=unchanged"]);
    assert_eq!(x.disk.read_bytes(), 0);
}

#[test]
fn a_crash_with_the_commits_outcome_unknown_makes_one_version_and_no_conflict() {
    let (mut x, mut y) = pair(&["a=1"]);
    x.fs().write("a", "2");
    assert!(x.run_until(|job| matches!(job, Job::Commit(_))));
    x.run_job(x.next_job().unwrap());
    x.stop();
    y.sync();
    y.fs().write("a", "3");
    y.sync();
    both_hold(&mut x, &mut y, &["a=3"]);
    assert_eq!(x.wire.backend().versions("a"), 3);
}

#[test]
fn a_crash_between_placing_a_file_and_saving_reads_only_that_file_and_moves_nothing_again() {
    let (mut x, mut y) = pair(&["old=unchanged", "a=1"]);
    x.fs().write("a", "22");
    x.sync();
    y.disk.hook(
        |call, path, _| if call == Call::Flush && path.is_empty() { crash() } else { Ok(()) },
    );
    y.run();
    assert_eq!((y.error.as_deref(), y.listing()), (Some("crashed"), x.listing()));

    y.disk.unhook();
    x.fs().write("a", "333");
    x.sync();
    y.disk.read_bytes();
    y.moved_bytes();
    both_hold(&mut x, &mut y, &["a=333", "old=unchanged"]);
    assert_eq!((y.disk.read_bytes(), y.moved_bytes()), (2, (0, 3)));
}

#[test]
fn a_download_that_was_cut_off_goes_on_from_where_it_was() {
    let (_, mut y) = pair(&[]);
    y.wire.backend().put("a", b"abcdefghijklmnopqrstuvwxyz", 1).unwrap();
    let mut chunks = 0;
    y.wire.hook(move |route, _| {
        chunks += usize::from(route == Route::Download);
        if route == Route::Download && chunks == 20 { crash() } else { Fate::Pass }
    });
    y.run();
    assert_eq!(y.listing(), [""; 0]);
    y.sync();
    assert_eq!(y.listing(), ["a=abcdefghijklmnopqrstuvwxyz"]);
    assert_eq!(y.moved_bytes().1, 26);
}

/// Crashes at the first call, then at the second, and so on until a run gets through.
#[test]
fn a_power_cut_at_any_call_shows_no_partial_file_and_sends_nothing_back_up() {
    for ways in [Ways::LINUX, Ways::WINDOWS] {
        for fuse in 0.. {
            let before = ["edited=old", "gone/a=1", "moved=2"];
            let after = ["d/moved=2", "d/new=3", "edited=new"];
            let (mut x, mut y) = pair_of(Default::default(), [ways; 2], &before);
            x.fs().write("edited", "new");
            x.fs().rename("moved", "d/moved");
            x.fs().write("d/new", "3");
            x.fs().remove("gone");
            x.sync();
            let head = x.wire.backend().cursor();
            let mut calls = 0..fuse;
            y.disk.hook(move |_, _, _| calls.next().map_or_else(|| crash(), |_| Ok(())));
            y.run();
            if y.error.is_none() {
                assert!(fuse > 30);
                break;
            }
            y.disk.unhook();
            y.fs().cut_power();
            let is_whole =
                |line: &str| line.ends_with('/') || [before, after].concat().contains(&line);
            assert!(y.listing().iter().all(|line| is_whole(line)), "{:?}", y.listing());
            both_hold(&mut y, &mut x, &after);
            assert_eq!(x.wire.backend().cursor(), head, "at call {fuse}");
        }
    }
}
