//! Damage in the store, and in the backup.

use std::fs;
use std::path::PathBuf;

use super::{Operator, files, flip_a_bit, put, read};
use crate::harness::{Server, noise};

/// Puts a file, and gives the pack that it went to.
async fn pack_of(server: &Server, name: &str) -> PathBuf {
    let store = server.data_dir().join("store");
    let before = files(&store);
    put(server, name, name.to_owned()).await;
    files(&store).into_iter().find(|file| !before.contains(file)).unwrap()
}

#[tokio::test]
async fn damaged_packs_are_named_and_cost_nothing_else() {
    let server = Server::start().await;
    let operator = Operator::of(&server);
    let saved = pack_of(&server, "saved").await;
    operator.run("backup", &[]).await.ok();
    let (lost, rotten) = (pack_of(&server, "lost").await, pack_of(&server, "rotten").await);
    put(&server, "sound", "sound").await;
    flip_a_bit(&saved, 0);
    flip_a_bit(&rotten, 0);
    fs::remove_file(&lost).unwrap();

    for _ in 0..2 {
        let said = operator.run("backup", &["--keep", "1"]).await.failed_with("(2 in all)");
        let is_named = |pack: &PathBuf| said.contains(pack.file_name().unwrap().to_str().unwrap());
        assert_eq!([&lost, &rotten, &saved].map(is_named), [true, true, false]);
    }
    assert_eq!(operator.ids().await, ["1", "3"], "the last sound one stays");
    assert_eq!(server.metric("tidemark_backup_failures_total", &[]).await, Some(2.0));

    let said = operator.run("export", &["out"]).await.failed_with("the 2 that could not");
    assert!(said.contains("admin/home/lost") && said.contains("admin/home/rotten"), "{said}");
    assert_eq!(operator.device.names("out/admin/home"), ["saved", "sound"]);

    let mut restored = Server::builder().stopped();
    operator.restore_to(&restored, &[]).await.failed_with("--accept-damage");
    operator.restore_to(&restored, &["--accept-damage"]).await.ok();
    restored.restart().await;
    for name in ["saved", "sound"] {
        assert_eq!(read(&restored, name).await.unwrap(), name.as_bytes());
    }

    flip_a_bit(&rotten, 0);
    operator.run("backup", &[]).await.failed_with("(1 in all)");
    operator.run("export", &["again"]).await.failed_with("admin/home/lost");
    assert_eq!(operator.device.read("again/admin/home/rotten"), b"rotten");
}

#[tokio::test]
async fn the_sound_chunks_of_a_damaged_pack_are_saved() {
    let server = Server::start().await;
    let operator = Operator::of(&server);
    for n in 0..20 {
        operator.device.write(format!("d/{n}"), noise(n, 1000));
    }
    operator.device.ok(&["put", "d"]).await;
    let packs = files(&server.data_dir().join("store"));
    let largest = packs.iter().max_by_key(|pack| pack.metadata().unwrap().len()).unwrap();
    assert!(largest.metadata().unwrap().len() > 2000, "several files share it");
    flip_a_bit(largest, 0);
    operator.run("backup", &[]).await.failed_with("1 of its");
    operator.run("export", &["out"]).await.failed_with("the 1 that could not");
    assert_eq!(operator.device.names("out/admin/home/d").len(), 19);
}

#[tokio::test]
async fn damage_to_a_backup_is_noticed_and_the_next_one_mends_what_it_can() {
    let server = Server::start().await;
    let operator = Operator::of(&server);
    let pack = pack_of(&server, "file").await;
    operator.run("backup", &[]).await.ok();
    operator.objects("pages").iter().for_each(|page| flip_a_bit(page, 0));
    let copy =
        operator.objects("content").into_iter().find(|it| it.file_name() == pack.file_name());
    fs::remove_file(copy.unwrap()).unwrap();
    operator.run("export", &["out"]).await.failed_with("fails its authentication check");

    operator.run("backup", &[]).await.ok();
    flip_a_bit(&operator.objects("backups")[0], 0);
    operator.run("backup list", &[]).await.failed_with("backups/1");
    let before = operator.objects("");
    operator.run("backup prune", &["--keep", "1"]).await.failed_with("backups/1");
    assert_eq!(operator.objects(""), before);
    assert_eq!(read(&operator.restore(&[]).await, "file").await.unwrap(), b"file");

    fs::remove_file(&operator.objects("key")[0]).unwrap();
    operator.run("backup", &[]).await.failed_with("put it back");
}

#[tokio::test]
async fn a_pack_that_gives_a_read_error_stops_neither_a_backup_nor_an_export() {
    let spoil = |path: &PathBuf| {
        fs::remove_file(path).unwrap();
        std::os::unix::fs::symlink(path, path).unwrap();
    };
    let server = Server::start().await;
    let operator = Operator::of(&server);
    let (early, late) = (pack_of(&server, "early").await, pack_of(&server, "late").await);
    put(&server, "sound", "sound").await;
    spoil(&early);
    operator.run("backup", &[]).await.failed_with("(1 in all)");
    spoil(
        operator.objects("content").iter().find(|it| it.file_name() == late.file_name()).unwrap(),
    );
    operator.run("export", &["out"]).await.failed_with("the 2 that could not");
    assert_eq!(operator.device.names("out/admin/home"), ["sound"]);
}

#[tokio::test]
async fn a_check_finds_rot_and_its_advice_mends_it() {
    let server = Server::start().await;
    let operator = Operator::of(&server);
    let pack = pack_of(&server, "rotten").await;
    put(&server, "sound", "sound").await;
    let taken = operator.json("backup", &[]).await;
    let before = operator.objects("");
    assert_eq!(operator.json("backup check", &[]).await["contentBytes"], taken["contentBytes"]);

    let copy = before.iter().find(|it| it.file_name() == pack.file_name()).unwrap();
    flip_a_bit(copy, 0);
    let said = operator.run("backup check", &[]).await.failed_with("(1 in all)");
    assert!(said.contains(pack.file_name().unwrap().to_str().unwrap()), "{said}");
    assert_eq!(operator.objects(""), before, "a check writes nothing there");

    let aside = PathBuf::from(copy.to_str().unwrap().replace("/content/", "/damaged/"));
    fs::create_dir_all(aside.parent().unwrap()).unwrap();
    fs::rename(copy, aside).unwrap();
    assert_eq!(operator.json("backup", &[]).await["copiedPacks"], 1);
    operator.run("backup check", &["--backup", "1"]).await.ok();

    operator.run("backup prune", &["--keep", "1"]).await.ok();
    for page in operator.objects("pages") {
        flip_a_bit(&page, 0);
        let name = page.file_name().unwrap().to_str().unwrap();
        operator.run("backup check", &[]).await.failed_with(name);
        flip_a_bit(&page, 0);
    }
}

#[tokio::test]
async fn a_prune_names_the_backup_that_it_cannot_read() {
    let server = Server::start().await;
    let operator = Operator::of(&server);
    put(&server, "first", "first").await;
    operator.json("backup", &[]).await;
    operator.objects("pages").iter().for_each(|page| fs::remove_file(page).unwrap());
    put(&server, "second", "second").await;
    operator.json("backup", &[]).await;
    let said =
        operator.run("backup prune", &["--keep", "2"]).await.failed_with("backup 1 cannot be read");
    let record = operator.objects("backups").into_iter().find(|it| it.ends_with("1")).unwrap();
    assert!(said.trim_end().ends_with("backups/1"), "{said}");
    fs::remove_file(record).unwrap();
    operator.run("backup prune", &["--keep", "2"]).await.ok();
}
