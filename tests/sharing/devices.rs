//! One sync for a drive and its mounts.

use std::fs;

use super::*;
use crate::harness::{MIB, Process, noise};

impl Person {
    pub(super) async fn sync(&self) {
        self.ok("sync d --once").await;
    }

    /// Gives what it says of the paths that it holds back.
    pub(super) async fn sync_holding(&self) -> String {
        let exit = self.run("sync d --once").await;
        assert_eq!(exit.code, Some(3), "{}", exit.stderr);
        exit.stderr
    }

    async fn daemon(&self) -> Process {
        let process = self.device.spawn(&["sync", "d"]);
        wait_until("the first sync", async || process.log().contains("In sync")).await;
        process
    }

    fn save(&self, path: &str, content: &str) {
        self.device.write("draft", content);
        self.rename("draft", path);
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.device.path(from), self.device.path(to)).unwrap();
    }

    async fn until_here(&self, path: &str, content: Option<&str>) {
        let here = || fs::read_to_string(self.device.path(path)).ok();
        wait_until(path, async || here().as_deref() == content).await;
    }

    /// The requests that carried content, up and down, since this was last asked.
    fn transfers(&self) -> [usize; 2] {
        let counts =
            ["POST /chunks", "POST /chunks/download"].map(|it| self.proxy.exchanges(it).len());
        self.proxy.reset();
        counts
    }
}

#[tokio::test]
async fn a_device_that_holds_a_folder_transfers_nothing_when_it_is_shared() {
    // With no events kept, the device learns of it from a snapshot.
    for events in ["1000000", "1"] {
        let server = Server::builder().env("TIDEMARK_EVENT_LIMIT", events).start().await;
        let (ann, bob) = (Person::new(&server, "ann").await, Person::new(&server, "bob").await);
        ann.device.write("d/team/large", noise(1, 24 * MIB));
        for name in ["a", "sub/b", "sub/c", "gone"] {
            ann.device.write(format!("d/team/{name}"), name);
        }
        ann.sync().await;
        ann.share("team", &bob, "").await;
        bob.ok("mv team/sub team/renamed").await;
        bob.ok("rm team/gone").await;
        ann.ok("mv team Ours").await;
        server.device().ok(&["admin", "gc"]).await;
        fs::remove_file(ann.device.path("d/team/sub/c")).unwrap();

        ann.transfers();
        ann.sync().await;
        assert_eq!(ann.transfers(), [0, 0]);
        assert_eq!(ann.device.names("d/Ours"), ["a", "large", "renamed"]);
        assert_eq!(bob.ok("ls team/renamed").await, "b\n");
    }
}

#[tokio::test]
async fn edits_made_offline_while_a_folder_was_shared_go_up_as_edits() {
    let server = Server::start().await;
    let (ann, bob) = (Person::new(&server, "ann").await, Person::new(&server, "bob").await);
    ann.device.write("d/team/a", "one");
    ann.device.write("d/team/both", "one");
    ann.sync().await;
    ann.share("team", &bob, "").await;
    bob.put("team/both", "bob's").await;
    for name in ["a", "both", "new/c"] {
        ann.device.write(format!("d/team/{name}"), "ann's!");
    }
    ann.sync().await;
    let tree = bob.tree().await;
    assert_eq!((tree.len(), tree.iter().filter(|it| it.contains("conflicted")).count()), (6, 1));
    assert_eq!([bob.read("team/a").await, bob.read("team/both").await], ["ann's!", "bob's"]);
}

#[tokio::test]
async fn daemons_follow_a_share_from_its_start_to_a_members_removal() {
    let server = Server::start().await;
    let (ann, bob) = (Person::new(&server, "ann").await, Person::new(&server, "bob").await);
    ann.device.write("d/team/a", "alpha");
    let daemons = (ann.daemon().await, bob.daemon().await);
    ann.transfers();
    ann.share("team", &bob, " --viewer").await;
    bob.until_here("d/team/a", Some("alpha")).await;

    bob.save("d/team/b", "beta");
    wait_until("the hold", async || daemons.1.log().contains("held back: team/b")).await;
    assert_eq!(ann.transfers(), [0, 0]);
    ann.ok("share add team bob").await;
    ann.until_here("d/team/b", Some("beta")).await;
    bob.rename("d/team", "d/ours");
    ann.save("d/team/a", "alpha 2");
    bob.until_here("d/ours/a", Some("alpha 2")).await;

    ann.ok("share remove team bob").await;
    wait_until("the folder to go", async || !bob.device.path("d/ours").exists()).await;
    assert_eq!(ann.tree().await, ["team/", "team/a", "team/b"]);
}

#[tokio::test]
async fn losing_access_keeps_what_was_not_synced() {
    let Team { ann, bob, server: _server, .. } = Team::new("").await;
    bob.sync().await;
    bob.device.write("d/team/a", "edited");
    bob.device.write("d/team/new/c", "new");
    ann.ok("share remove team bob").await;
    bob.sync().await;
    assert_eq!(bob.tree().await, ["team/", "team/a", "team/new/", "team/new/c"]);
    assert_eq!([bob.read("team/a").await, ann.read("team/a").await], ["edited", "alpha"]);
}

#[tokio::test]
async fn a_mount_that_the_token_cannot_enter_is_left_as_it_is() {
    let Team { mut bob, server: _server, .. } = Team::new("").await;
    bob.sync().await;
    bob.device.write("d/team/a", "edited");
    bob.device.write("d/own", "own");
    let token = json!({"device": "held", "namespaceId": bob.home});
    let token = bob.api.post("/v1/me/tokens", token).await.ok();
    bob.device = bob.device.env("TIDEMARK_TOKEN", text(&token["token"]));
    assert!(bob.sync_holding().await.contains("team: this sync has no access"));
    assert_eq!((bob.read("own").await, bob.device.names("d/team").len()), ("own".into(), 2));

    bob.device = bob.device.env("TIDEMARK_TOKEN", &bob.token);
    bob.sync().await;
    assert_eq!(bob.read("team/a").await, "edited");
}

#[tokio::test]
async fn a_token_that_is_held_to_the_drive_loses_a_folder_that_is_shared_but_not_its_edits() {
    let server = Server::start().await;
    let mut ann = Person::new(&server, "ann").await;
    ann.device.write("d/team/a", "alpha");
    ann.device.write("d/team/b", "beta");
    ann.sync().await;
    ann.ok("share add team").await;
    ann.device.write("d/team/a", "edited");
    let token = json!({"device": "held", "namespaceId": ann.home});
    let token = ann.api.post("/v1/me/tokens", token).await.ok();
    ann.device = ann.device.env("TIDEMARK_TOKEN", text(&token["token"]));
    assert!(ann.sync_holding().await.contains("team: this sync has no access"));

    let copy = ann.device.names("d").into_iter().find(|it| it.contains("conflicted")).unwrap();
    assert_eq!(ann.device.names(format!("d/{copy}")), ["a"]);
    assert_eq!(
        [ann.read(&format!("{copy}/a")).await, ann.read("team/b").await],
        ["edited", "beta"]
    );
}

#[tokio::test]
async fn a_viewers_changes_are_held_and_named_and_its_deletes_come_back() {
    let Team { ann, bob, server: _server, .. } = Team::new(" --viewer").await;
    bob.device.write("d/own", "own");
    bob.sync().await;
    bob.device.write("d/team/a", "edited");
    bob.rename("d/own", "d/team/own");
    fs::remove_dir_all(bob.device.path("d/team/sub")).unwrap();
    bob.proxy.reset();
    let held = bob.sync_holding().await;
    assert!(
        held.contains("team/a: it was changed here") && held.contains("team/own: it was"),
        "{held}"
    );
    assert_eq!(bob.proxy.exchanges("POST /commit").len(), 0);
    assert_eq!(
        (bob.device.read("d/team/sub/b"), bob.read("own").await),
        (b"beta".into(), "own".into())
    );

    ann.put("team/a", "ann's").await;
    assert!(bob.sync_holding().await.contains("conflicted copy"));
    let copy = &bob.device.names("d/team")[1];
    assert_eq!(
        [bob.device.read("d/team/a"), bob.device.read(format!("d/team/{copy}"))],
        [&b"ann's"[..], b"edited"]
    );
}

#[tokio::test]
async fn what_is_dragged_across_a_mount_leaves_only_once_it_has_arrived() {
    let team = Team::new("").await;
    let Team { ann, bob, .. } = &team;
    (0..150).for_each(|n| bob.device.write(format!("d/box/in/{n}"), n.to_string()));
    bob.sync().await;
    team.limit("ann", "50B").await;
    bob.rename("d/box", "d/team/box");
    bob.rename("d/team/sub/b", "d/b");
    assert!(bob.sync_holding().await.contains("quota"));
    assert_eq!([bob.read("box/in/149").await, bob.read("b").await], ["149", "beta"]);

    team.limit("ann", "none").await;
    bob.sync().await;
    assert_eq!(bob.ok("ls").await, "b\nteam/\n");
    assert_eq!(bob.device.names("d"), [".tidemark", "b", "team"]);
    assert_eq!((ann.tree().await.len(), ann.read("team/box/in/149").await), (155, "149".into()));
}

#[tokio::test]
async fn deleting_a_mount_here_deletes_nothing_for_the_others() {
    let Team { ann, bob, server: _server, .. } = Team::new("").await;
    bob.ok("mv team box/team").await;
    bob.sync().await;
    fs::remove_dir_all(bob.device.path("d/box")).unwrap();
    ann.put("team/sub/unseen", "unseen").await;
    bob.sync().await;
    assert_eq!((bob.tree().await.len(), ann.tree().await.len()), (0, 5));

    bob.ok("restore box").await;
    bob.sync().await;
    assert_eq!(bob.device.read("d/box/team/sub/unseen"), b"unseen");
    // With no memory of the past, what is here is taken for the mount.
    fs::remove_dir_all(bob.device.path("d/.tidemark")).unwrap();
    bob.sync().await;
    assert_eq!((bob.tree().await.len(), ann.tree().await.len()), (6, 5));
}

#[tokio::test]
async fn a_private_folder_never_goes_up_into_a_mount_of_its_name_or_with_one_inside() {
    let Team { ann, bob, server: _server, .. } = Team::new("").await;
    bob.sync().await;
    bob.device.write("d/photos/private", "private");
    ann.put("photos/x", "x").await;
    ann.share("photos", &bob, "").await;
    bob.sync().await;
    assert_eq!(ann.ok("ls photos").await, "x\n");
    assert!(
        bob.tree()
            .await
            .iter()
            .any(|path| path.contains("conflicted") && path.ends_with("/private"))
    );

    bob.rename("d/photos", "d/team/photos");
    assert!(bob.sync_holding().await.contains("cannot be inside another"));
    assert_eq!(ann.ok("ls team").await, "a\nsub/\n");
}

#[tokio::test]
async fn what_is_put_in_a_folder_after_it_was_dragged_out_is_not_shared() {
    let Team { ann, bob, namespace, server: _server } = Team::new("").await;
    ann.put("team/other/c", "gamma").await;
    bob.sync().await;
    fs::create_dir(bob.device.path("d/new")).unwrap();
    for folder in ["sub", "other"] {
        bob.rename(&format!("d/team/{folder}"), &format!("d/new/{folder}"));
        std::os::unix::fs::symlink("private", bob.device.path(format!("d/new/{folder}/link")))
            .unwrap();
    }
    ann.ok("mv team/other team/renamed").await;
    bob.sync().await;
    assert_eq!(bob.ok("ls -r new").await, "other/\nother/c\nother/link\nsub/\nsub/b\nsub/link\n");
    assert_eq!(ann.ok("ls -r team").await, "a\nrenamed/\nrenamed/c\n");
    let feed = format!("/v1/changes?namespaceId={namespace}");
    assert!(!ann.api.get(&feed).await.text().contains("private"));
}
