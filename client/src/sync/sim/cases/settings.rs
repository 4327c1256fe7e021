//! Ignore rules, selections, one-way modes, dry runs and the trash.

use std::time::Duration;

use super::{COPY_OF_Y, both_hold, pair};
use crate::sync::engine::Purpose;
use crate::sync::{Action, Mode};

#[test]
fn ignore_files_work_as_in_git_in_any_folder_and_can_overrule_the_defaults() {
    let (x, _) = pair(&[
        ".tidemarkignore=*.log\n/top\nbuild/\n!build/kept",
        "sub/.tidemarkignore=!kept.log\n!Thumbs.db",
        "a.log=1",
        "top=1",
        "build/kept=1",
        "~$report.docx=1",
        "Thumbs.db=1",
        "sub/top=1",
        "sub/build=1",
        "sub/b.LOG=1",
        "sub/kept.log=1",
        "sub/Thumbs.db=1",
    ]);
    let below =
        [".tidemarkignore", "build", "kept.log", "Thumbs.db", "top"].map(|it| format!("sub/{it}"));
    assert_eq!(x.on_server()[..2], [".tidemarkignore", "sub"]);
    assert_eq!(x.on_server()[2..], below);
}

#[test]
fn an_ignore_file_means_the_same_however_it_was_saved() {
    let text = "caf\u{e9}\r\n*.log  \r\n";
    let utf16: Vec<_> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let respelled = "CAFE\u{301}\r*.log";
    for bytes in [text.into(), format!("\u{feff}{text}").into(), utf16, respelled.into()] {
        let (mut x, _) = pair(&[]);
        x.fs().write(".tidemarkignore", bytes);
        ["caf\u{e9}", "a.log", "kept"].iter().for_each(|path| x.fs().write(path, "1"));
        x.sync();
        assert_eq!(x.on_server(), [".tidemarkignore", "kept"]);
    }
}

#[test]
fn a_rule_that_cannot_work_is_named_and_the_others_hold() {
    let (mut x, _) = pair(&[]);
    x.fs().write(".tidemarkignore", "secret\n[z-a]\n");
    x.fs().write("secret", "1");
    x.holds_back(".tidemarkignore", "line 2 has no effect");
    assert_eq!(x.on_server(), [".tidemarkignore"]);
}

#[test]
fn gitignore_is_obeyed_only_when_asked() {
    let (mut x, _) = pair(&[".gitignore=*.o", "a.o=1"]);
    x.stop();
    x.settings.gitignore = true;
    x.fs().write("b.o", "2");
    x.sync();
    assert_eq!(x.on_server(), [".gitignore", "a.o"]);
}

#[test]
fn adding_an_ignore_rule_deletes_nothing_and_lifting_it_merges() {
    let (mut x, mut y) = pair(&["d/removed=1", "d/edited=2", "e/whole=3"]);
    x.fs().write(".tidemarkignore", "d\ne");
    x.fs().remove("e");
    x.sync();
    x.fs().remove("d/removed");
    x.fs().write("d/edited", "4");
    x.fs().write("d/never uploaded", "5");
    x.sync();
    y.sync();
    assert_eq!(x.on_server(), [".tidemarkignore", "d", "d/edited", "d/removed", "e", "e/whole"]);

    x.fs().remove(".tidemarkignore");
    both_hold(&mut x, &mut y, &["d/edited=4", "d/never uploaded=5", "d/removed=1", "e/whole=3"]);
}

#[test]
fn a_selection_deletes_nothing_and_lifting_it_merges() {
    let (mut x, mut y) = pair(&["in/deep/a=1", "in/deep/big/b=2", "in/other=3", "out/c=4"]);
    y.stop();
    y.settings.only = vec!["In/deep".parse().unwrap()];
    y.settings.exclude = vec!["in/deep/big".parse().unwrap()];
    y.sync();
    ["out", "in/other", "in/deep/big"].iter().for_each(|path| y.fs().remove(path));
    y.fs().write("mine", "5");
    x.fs().write("out/d", "6");
    x.sync();
    y.sync();
    assert_eq!(y.listing(), ["in/deep/a=1", "mine=5"]);

    // What this device never showed is not its to delete.
    y.fs().remove("in");
    y.sync();
    y.stop();
    y.settings = Default::default();
    both_hold(&mut y, &mut x, &["in/deep/big/b=2", "in/other=3", "mine=5", "out/c=4", "out/d=6"]);
}

#[test]
fn a_file_moved_out_of_the_selection_leaves_this_device_only() {
    let (mut x, mut y) = pair(&["a=1", "out/"]);
    y.stop();
    y.settings.exclude = vec!["out".parse().unwrap()];
    x.fs().rename("a", "out/a");
    x.sync();
    y.sync();
    assert_eq!((y.listing(), y.trash()), (vec!["out/".to_owned()], vec!["a=1".to_owned()]));
    assert_eq!(y.on_server(), ["out", "out/a"]);
}

#[test]
fn a_deleted_folder_takes_its_litter_along() {
    let (mut x, mut y) = pair(&["d/sub/a=1"]);
    y.fs().write("d/sub/.DS_Store", "litter");
    y.sync();
    x.fs().remove("d");
    both_hold(&mut x, &mut y, &[]);
}

#[test]
fn a_deleted_folder_stays_for_its_ignored_files_with_one_warning_and_no_loop() {
    let (mut x, mut y) = pair(&["d/.tidemarkignore=*.key", "d/a=1", "d/plain/b=2"]);
    y.fs().write("d/my.key", "secret");
    y.sync();
    x.fs().remove("d");
    x.sync();
    for _ in 0..3 {
        y.sync();
        y.stop();
    }
    assert_eq!(y.listing(), ["d/.tidemarkignore=*.key", "d/my.key=secret"]);
    assert_eq!(y.on_server(), [""; 0]);
    assert_eq!(y.activities.iter().filter(|it| it.action == Action::KeepIgnored).count(), 1);

    y.sync();
    y.fs().write("d/new", "3");
    y.sync();
    assert_eq!(y.on_server(), ["d", "d/.tidemarkignore", "d/new"]);
}

#[test]
fn upload_only_never_changes_the_folder_and_overwrites_nobody() {
    let (mut x, mut y) = pair(&["both=1", "deleted=2", "theirs=3", "ours=4"]);
    y.stop();
    y.settings.mode = Mode::UploadOnly;
    ["both", "theirs", "new"].iter().for_each(|path| x.fs().write(path, "x"));
    x.fs().remove("deleted");
    x.sync();
    ["both", "ours"].iter().for_each(|path| y.fs().write(path, "y"));
    let before = y.listing();
    y.sync();
    x.sync();
    assert_eq!(y.listing(), before);
    let copy = format!("both{COPY_OF_Y}=y");
    assert_eq!(x.listing(), [&copy, "both=x", "deleted=2", "new=x", "ours=y", "theirs=x"]);
}

#[test]
fn a_mirror_never_changes_the_server_and_keeps_local_edits_aside() {
    let (mut x, mut y) = pair(&["edited=1", "deleted=2", "moved=3"]);
    y.stop();
    y.settings.mode = Mode::Mirror;
    y.fs().write("edited", "y");
    y.fs().remove("deleted");
    y.fs().rename("moved", "away");
    x.fs().write("new", "4");
    x.sync();
    let head = x.wire.backend().cursor();
    x.moved_bytes();
    let copy = format!("edited{COPY_OF_Y}");
    y.holds_back(&copy, "this folder is a mirror");
    assert_eq!(y.listing(), ["deleted=2", &format!("{copy}=y"), "edited=1", "moved=3", "new=4"]);
    assert_eq!((x.moved_bytes().0, x.wire.backend().cursor()), (0, head));
}

#[test]
fn a_dry_run_lists_what_the_real_one_then_does_and_changes_nothing() {
    let (mut x, mut y) = pair(&["both=1", "gone=2", "moved=3"]);
    x.fs().write("both", "x");
    x.fs().write("down/new", "4");
    x.fs().remove("gone");
    x.sync();
    y.stop();
    y.fs().write("both", "y");
    y.fs().rename("moved", "up/moved");
    let (listing, head) = (y.listing(), y.wire.backend().cursor());
    y.moved_bytes();

    let mut run = |purpose| {
        y.activities.clear();
        y.purpose = purpose;
        y.sync();
        y.stop();
        let mut lines: Vec<_> = y.activities.iter().map(|it| format!("{it:?}")).collect();
        lines.sort();
        let moved = y.moved_bytes();
        (lines, (y.listing(), y.wire.backend().cursor(), moved))
    };
    let (planned, state) = run(Purpose::DryRun);
    assert_eq!(state, (listing, head, (0, 0)));
    assert_eq!((planned.len(), run(Purpose::Once).0), (8, planned));
}

#[test]
fn the_trash_keeps_what_was_deleted_or_replaced_until_it_expires() {
    let (mut x, mut y) = pair(&["d/deleted=1", "replaced=2"]);
    x.fs().remove("d");
    x.fs().write("replaced", "3");
    both_hold(&mut x, &mut y, &["replaced=3"]);
    for (days, kept) in [(30, &["d/deleted=1", "replaced=2"][..]), (1, &[])] {
        y.clock.advance(Duration::from_hours(24 * days));
        y.sync();
        assert_eq!(y.trash(), kept);
    }
}
