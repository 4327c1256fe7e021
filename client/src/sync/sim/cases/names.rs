//! Names that one disk holds and another cannot.

use tidemark_protocol::Case;

use super::{both_hold, pair, pair_of};
use crate::sync::sim::disk::Call;
use crate::sync::sim::fs::Ways;

#[test]
fn a_rename_that_changes_only_case_is_one_rename() {
    for ways in [[Ways::MAC, Ways::LINUX], [Ways::LINUX, Ways::WINDOWS]] {
        let (mut x, mut y) = pair_of(Case::Insensitive, ways, &["readme=1"]);
        let before = x.wire.backend().cursor().seq;
        x.fs().rename("readme", "README");
        both_hold(&mut x, &mut y, &["README=1"]);
        assert_eq!(x.wire.backend().cursor().seq, before.next());
    }
}

#[test]
fn twins_reach_every_device_and_their_author_keeps_its_names() {
    for (case, first, second) in
        [(Case::Insensitive, "A.h", "a.h"), (Case::Sensitive, "e\u{301}.h", "\u{e9}.h")]
    {
        let lines = [format!("{first}=1"), format!("{second}=2")];
        let (mut x, mut y) = pair_of(case, [Ways::LINUX; 2], &[&lines[0], &lines[1]]);
        let apart = second.replace('.', " (name clash).");
        assert_eq!(y.listing(), [lines[0].clone(), format!("{apart}=2")]);

        y.fs().write(&apart, "3");
        y.sync();
        x.sync();
        assert_eq!(x.listing(), [lines[0].clone(), format!("{second}=3")]);
    }
}

#[test]
fn twins_on_the_server_get_distinct_names_on_a_disk_that_folds_case() {
    let (mut x, mut y) = pair_of(Case::Sensitive, [Ways::LINUX, Ways::MAC], &["A=1", "a=2"]);
    assert_eq!(y.listing(), ["A=1", "a (name clash)=2"]);
    y.fs().write("a (name clash)", "3");
    y.sync();
    x.sync();
    assert_eq!(x.listing(), ["A=1", "a=3"]);
}

#[test]
fn a_disk_that_respells_a_name_renames_nothing() {
    let (mut x, mut y) =
        pair_of(Case::Insensitive, [Ways::LINUX, Ways::MAC], &["caf\u{e9}/\u{e9}=1"]);
    y.stop();
    y.fs().write("cafe\u{301}/e\u{301}", "2");
    y.sync();
    x.sync();
    assert_eq!(y.listing(), ["cafe\u{301}/e\u{301}=2"]);
    assert_eq!(x.listing(), ["caf\u{e9}/\u{e9}=2"]);
}

#[test]
fn a_name_that_windows_forbids_is_mapped_and_keeps_its_spelling_elsewhere() {
    let (mut x, mut y) =
        pair_of(Case::Insensitive, [Ways::LINUX, Ways::WINDOWS], &["a:b=1", "aux.c=2"]);
    assert_eq!(y.listing(), ["a：b=1", "ａux.c=2"]);
    y.fs().write("ａux.c", "3");
    y.fs().rename("a：b", "d/a：b");
    y.sync();
    x.sync();
    assert_eq!(x.listing(), ["aux.c=3", "d/a:b=1"]);
}

#[test]
fn a_conflicted_copy_of_a_long_name_is_trimmed_at_a_character_and_keeps_its_extension() {
    let name = format!("{}.txt", "語".repeat(83));
    let (mut x, mut y) = pair(&[&format!("{name}=base")]);
    x.fs().write(&name, "1");
    y.fs().write(&name, "2");
    let copy = format!("{}{}.txt=2", "語".repeat(72), super::COPY_OF_Y);
    both_hold(&mut x, &mut y, &[&copy, &format!("{name}=1")]);
}

#[test]
fn a_link_syncs_as_a_link() {
    let (mut x, mut y) = pair(&["d/a=1"]);
    x.fs().symlink("link", "d");
    both_hold(&mut x, &mut y, &["d/a=1", "link->d"]);
    y.fs().remove("link");
    y.fs().symlink("link", "/etc");
    both_hold(&mut x, &mut y, &["d/a=1", "link->/etc"]);
}

#[test]
fn nothing_from_the_server_is_written_into_the_state() {
    let (mut x, _) = pair_of(Case::Insensitive, [Ways::WINDOWS; 2], &[]);
    for path in [".TIDEMARK/state.db", "d/.tidemark/x", "..\\up"] {
        x.wire.backend().put(path, b"1", 1).unwrap();
    }
    x.disk.hook(|call, path, _| {
        let is_state = path.to_lowercase().contains(".tidemark") && !path.contains("/staging/");
        assert!(!is_state || !matches!(call, Call::Create | Call::Rename), "{path}");
        Ok(())
    });
    x.sync();
    assert_eq!(x.listing(), ["..＼up=1", "d/"]);
}
