//! Trouble with the disk or the network. None of it may read as a delete.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tidemark_protocol::{Code, Time};

use super::{both_hold, pair, pair_of};
use crate::sync::sim::Device;
use crate::sync::sim::disk::Call;
use crate::sync::sim::fs::Ways;
use crate::sync::sim::server::{Fate, Route};
use crate::sync::{Answer, State};

#[test]
fn an_unmounted_root_pauses_the_sync_and_deletes_nothing() {
    let (mut x, mut y) = pair(&["d/a=1"]);
    x.fs().is_mounted = false;
    x.fs().events.push(String::new());
    x.run();
    assert!(x.error.as_ref().unwrap().contains("gone or was swapped"));
    x.fs().is_mounted = true;
    both_hold(&mut x, &mut y, &["d/a=1"]);
}

#[test]
fn a_root_that_goes_in_the_middle_of_a_scan_deletes_nothing() {
    let (mut x, mut y) = pair(&["d/a=1", "e/b=2"]);
    x.stop();
    x.disk.before(Call::List, "e", |fs| fs.is_mounted = false);
    x.run();
    assert!(x.error.is_some());
    x.fs().is_mounted = true;
    both_hold(&mut x, &mut y, &["d/a=1", "e/b=2"]);
}

#[test]
fn a_mount_inside_the_root_that_is_unmounted_or_swapped_is_held() {
    let (mut x, mut y) = pair(&[]);
    x.fs().mkdir("usb");
    let mount_point = x.fs().mount("usb", 1);
    x.fs().write("usb/a", "1");
    y.fs().write("usb/b", "2");
    both_hold(&mut x, &mut y, &["usb/a=1", "usb/b=2"]);

    let volume = x.fs().link("usb", mount_point);
    x.holds_back("usb", "unmounted or swapped");
    x.fs().link("usb", None);
    x.holds_back("usb", "unmounted or swapped");
    x.fs().link("usb", volume);
    both_hold(&mut x, &mut y, &["usb/a=1", "usb/b=2"]);

    x.fs().mount("usb", 2);
    x.fs().write("usb/c", "3");
    x.holds_back("usb", "unmounted or swapped");
    x.engine().answer(Answer::Confirm);
    both_hold(&mut x, &mut y, &["usb/a=1", "usb/b=2", "usb/c=3"]);
}

#[test]
fn a_move_from_one_volume_to_another_is_followed() {
    let (mut x, mut y) = pair(&[]);
    x.fs().mount("usb", 1);
    x.fs().write("d/a", "1");
    both_hold(&mut x, &mut y, &["d/a=1", "usb/"]);
    y.fs().rename("d", "usb/d");
    both_hold(&mut y, &mut x, &["usb/d/a=1"]);
}

#[test]
fn an_unreadable_folder_freezes_and_is_reported() {
    let (mut x, mut y) = pair(&["d/a=1", "d/b=2"]);
    x.disk.fail(Call::List, "d", ErrorKind::PermissionDenied);
    x.stop();
    x.fs().write("other", "3");
    y.fs().write("d/b", "4");
    y.sync();
    x.holds_back("d", "cannot be read: permission denied");
    assert_eq!(x.on_server(), ["d", "d/a", "d/b", "other"]);
    assert_eq!(x.listing(), ["d/a=1", "d/b=2", "other=3"]);

    x.disk.unhook();
    both_hold(&mut x, &mut y, &["d/a=1", "d/b=4", "other=3"]);
}

#[test]
fn a_store_that_is_offline_is_a_retry_on_every_route() {
    for route in [Route::Feed, Route::Upload, Route::Commit, Route::Download] {
        let (mut x, mut y) = pair(&["kept=1"]);
        x.fs().write("up", "2");
        y.fs().write("down", "3");
        y.sync();
        x.wire.doom(route, 8, Fate::Refuse(Code::StoreUnavailable));
        both_hold(&mut x, &mut y, &["down=3", "kept=1", "up=2"]);
    }
}

#[test]
fn a_device_whose_packets_vanish_says_so_and_tries_for_ever() {
    let (mut x, mut y) = pair(&["a=1"]);
    x.wire.hook(|_, _| Fate::LoseRequest);
    x.fs().write("a", "2");
    for _ in 0..20 {
        let status = x.run();
        assert_eq!((status.state, status.pending), (State::Offline, vec!["a".to_owned()]));
    }
    x.wire.unhook();
    both_hold(&mut x, &mut y, &["a=2"]);
}

#[test]
fn a_full_disk_leaves_the_old_file_and_keeps_the_change_queued() {
    let (mut x, mut y) = pair(&["a=old"]);
    x.fs().write("a", "new");
    x.sync();
    y.disk.fail(Call::Write, "", ErrorKind::StorageFull);
    y.holds_back("a", "no storage space");
    assert_eq!(y.listing(), ["a=old"]);

    y.stop();
    y.disk.unhook();
    both_hold(&mut x, &mut y, &["a=new"]);
}

#[test]
fn a_damaged_chunk_holds_back_its_file_and_leaves_the_old_one() {
    let (mut x, mut y) = pair(&["a=old"]);
    x.fs().write("a", "new");
    x.sync();
    y.wire.doom(Route::Download, usize::MAX, Fate::Refuse(Code::ChunkDamaged));
    y.holds_back("a", "chunk_damaged");
    assert_eq!(y.listing(), ["a=old"]);
    y.wire.unhook();
    both_hold(&mut x, &mut y, &["a=new"]);
}

#[test]
fn a_locked_file_is_retried_and_named_while_the_rest_syncs() {
    let (mut x, mut y) = pair(&["open=old"]);
    x.disk.fail(Call::Open, "locked", ErrorKind::ResourceBusy);
    y.disk.fail(Call::Rename, "open", ErrorKind::ResourceBusy);
    ["a", "locked", "open"].iter().for_each(|path| x.fs().write(path, path));
    x.holds_back("locked", "busy");
    y.holds_back("open", "busy");
    assert_eq!(y.listing(), ["a=a", "open=old"]);

    x.disk.unhook();
    y.disk.unhook();
    both_hold(&mut x, &mut y, &["a=a", "locked=locked", "open=open"]);
    assert_eq!(x.moved_bytes(), (11, 11));
}

#[test]
fn a_file_that_the_server_refuses_is_retried_and_named_while_the_rest_syncs() {
    let (mut x, mut y) = pair(&[]);
    x.wire.backend().largest_chunk = 4;
    ["a", "too much", "z"].iter().for_each(|path| x.fs().write(path, path));
    x.holds_back("too much", "too_large");
    assert_eq!(x.on_server(), ["a", "z"]);
    x.wire.backend().largest_chunk = usize::MAX;
    both_hold(&mut x, &mut y, &["a=a", "too much=too much", "z=z"]);
}

#[test]
fn changes_that_the_watcher_missed_are_found_on_overflow_at_start_and_now_and_then() {
    let rescans: [fn(&mut Device); 3] =
        [|it| it.engine().hint(""), Device::stop, |it| it.clock.advance(Duration::from_secs(3600))];
    for rescan in rescans {
        let (mut x, mut y) = pair(&["d/a=1"]);
        x.fs().write("d/a", "2");
        x.fs().events.clear();
        x.sync();
        assert_eq!(x.wire.backend().versions("d/a"), 1);
        rescan(&mut x);
        both_hold(&mut x, &mut y, &["d/a=2"]);
    }
}

#[test]
fn an_mtime_is_carried_as_data_and_never_picks_a_winner_or_makes_a_version() {
    let times = ["1970-01-01T00:00:00Z", "1931-05-06T07:08:09.5Z", "2200-01-01T00:00:01Z"];
    for (time, ways) in times.into_iter().flat_map(|time| [(time, Ways::LINUX), (time, Ways::FAT)])
    {
        let time: Time = time.parse().unwrap();
        let (mut x, mut y) = pair_of(Default::default(), [Ways::LINUX, ways], &["a=1"]);
        x.fs().write("a", "2");
        x.fs().set_mtime("a", time);
        y.fs().set_mtime("a", "2300-01-01T00:00:00Z".parse().unwrap());
        both_hold(&mut x, &mut y, &["a=2"]);
        let error = y.fs().stamp("a").mtime.unix_nanos() - time.unix_nanos();
        assert!(error.abs() < 2 * ways.tick_nanos);
        y.stop();
        y.sync();
        assert_eq!(x.wire.backend().versions("a"), 2);
    }
}

fn with_many_files() -> (Device, Device) {
    let files = (0..300).map(|number| format!("{}/{number}=1", ["big", "rest"][number % 2]));
    pair(&files.collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn most_of_a_large_folder_vanishing_is_held_until_confirmed_while_the_rest_syncs() {
    let (mut x, mut y) = with_many_files();
    // In several scans, as `rm` would be seen.
    for number in 0..101 {
        x.fs().remove(&format!("big/{}", 2 * number));
        x.deliver_hints();
        x.clock.advance(Duration::from_millis(20));
        x.step();
    }
    x.fs().remove("rest/1");
    x.holds_back("big", "101 files in it are gone");
    x.stop();
    x.holds_back("big", "101 files in it are gone");
    assert_eq!(x.on_server().len(), 301);

    x.engine().answer(Answer::Confirm);
    x.sync();
    y.sync();
    assert_eq!((y.listing().len(), y.trash().len()), (198, 102));
}

#[test]
fn a_mass_delete_can_be_taken_back() {
    let (mut x, y) = with_many_files();
    x.fs().remove("big");
    x.holds_back("big", "150 files in it are gone");
    x.engine().answer(Answer::Restore);
    x.sync();
    assert_eq!(x.listing(), y.listing());
}

#[test]
fn a_hundred_files_or_half_a_folder_go_unasked() {
    let (mut x, _) = with_many_files();
    (0..100).for_each(|number| x.fs().remove(&format!("big/{}", 2 * number)));
    (0..50).for_each(|number| x.fs().remove(&format!("rest/{}", 2 * number + 1)));
    x.sync();
    assert_eq!(x.on_server().len(), 152);
}

#[test]
fn one_edit_takes_the_same_calls_among_many_files_as_alone() {
    let calls_for_an_edit = |(mut x, mut y): (Device, Device)| {
        let calls = Arc::new(AtomicUsize::new(0));
        for device in [&x, &y] {
            let calls = calls.clone();
            device.disk.hook(move |call, _, _| {
                calls.fetch_add(if call == Call::List { 1000 } else { 1 }, Ordering::Relaxed);
                Ok(())
            });
        }
        x.fs().write("big/0", "2");
        x.sync();
        y.sync();
        calls.load(Ordering::Relaxed)
    };
    let alone = calls_for_an_edit(pair(&["big/0=1"]));
    assert!((1..100).contains(&alone), "{alone}");
    assert_eq!(calls_for_an_edit(with_many_files()), alone);
}

#[test]
fn a_mass_delete_in_slow_bursts_is_held_too() {
    let (mut x, _) = with_many_files();
    for burst in 0..5 {
        (0..30).for_each(|number| x.fs().remove(&format!("big/{}", 2 * (30 * burst + number))));
        for _ in 0..10 {
            x.deliver_hints();
            x.clock.advance(Duration::from_millis(100));
            x.step();
        }
    }
    x.holds_back("big", "150 files in it are gone");
}

#[test]
fn accepting_that_a_disk_is_gone_merges_what_it_held() {
    let (mut x, mut y) = pair(&[]);
    x.fs().mount("usb", 1);
    x.fs().write("usb/a", "1");
    both_hold(&mut x, &mut y, &["usb/a=1"]);
    x.stop();
    x.fs().link("usb", None);
    x.engine().answer(Answer::Confirm);
    both_hold(&mut x, &mut y, &["usb/a=1"]);
}
