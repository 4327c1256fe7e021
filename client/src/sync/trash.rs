//! The staging folder and the trash. Each volume has its own, since a rename cannot leave one.
//!
//! In staging, `N.new` is a download for node N, and is ours to delete. `N.*.old` has been in the
//! user's folder, or may have been, so it leaves only for the trash or to go back.

use std::io;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use tidemark_protocol::Time;

use super::disk::{Disk, create_folders};
use super::names::{STATE_FOLDER, join, split};
use super::trees::{NodeId, Trees};

/// The state folder of the volume that holds the node.
pub(super) fn home_of(trees: &Trees, id: NodeId) -> String {
    let top = trees.trail(id).skip(1).map(|(id, _)| id).find(|&id| is_mount(trees, id));
    join(&trees.path(top.unwrap_or(NodeId::ROOT)), STATE_FOLDER)
}

/// The state folders of all volumes.
pub(super) fn homes(trees: &Trees) -> Vec<String> {
    let mounts = trees.ids().filter(|&id| is_mount(trees, id) && trees[id].skip.is_none());
    let tops = [NodeId::ROOT].into_iter().chain(mounts);
    tops.map(|top| join(&trees.path(top), STATE_FOLDER)).collect()
}

fn is_mount(trees: &Trees, id: NodeId) -> bool {
    let (node, volume) = (&trees[id], trees[id].stamp.volume);
    volume != 0 && node.local.as_ref().is_some_and(|item| trees[item.parent].stamp.volume != volume)
}

pub(super) fn staging_path(trees: &Trees, id: NodeId) -> String {
    format!("{}/staging/{}.new", home_of(trees, id), id.0)
}

pub(super) fn aside_path(trees: &Trees, id: NodeId, unique: &str) -> String {
    format!("{}/staging/{}.{unique}.old", home_of(trees, id), id.0)
}

/// Whose a file in staging is, and whether it is a download.
pub(super) fn parse_staged(name: &str) -> Option<(NodeId, bool)> {
    let (node, rest) = name.split_once('.')?;
    Some((NodeId(node.parse().ok()?), rest == "new"))
}

fn date(now: Time) -> Date {
    now.timestamp().to_zoned_datetime(TimeZone::UTC).date()
}

/// Moves a file from staging to `trash/DATE/PATH`, in place of an earlier version of that day.
pub(super) fn discard(disk: &dyn Disk, aside: &str, path: &str, now: Time) -> io::Result<()> {
    let (staging, unique) = split(aside);
    let day = format!("{}/trash/{}", split(staging).0, date(now));
    let target = join(&day, path);
    let moved = disk.rename(aside, &target).or_else(|error| {
        match error.kind() {
            io::ErrorKind::AlreadyExists => disk.remove_file(&target)?,
            _ => create_folders(disk, split(&target).0)?,
        }
        disk.rename(aside, &target)
    });
    // This needs no new folder, so it works on a full disk, and when a file is in the path's way.
    moved.or_else(|_| disk.rename(aside, &format!("{day}.{unique}")))
}

pub(super) fn expire(disk: &dyn Disk, home: &str, now: Time, days: u16) -> io::Result<()> {
    let trash = join(home, "trash");
    for entry in disk.list(&trash)? {
        let day = entry.name.as_str().split('.').next().and_then(|day| day.parse::<Date>().ok());
        let age = day.map(|day| date(now).duration_since(day).as_hours() / 24);
        if age.is_some_and(|age| age > days.into()) {
            disk.remove_tree(&join(&trash, entry.name.as_str()))?;
        }
    }
    Ok(())
}
