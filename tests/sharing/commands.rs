//! The everyday commands, across the edge of a mount.

use super::*;

#[tokio::test]
async fn put_get_mv_and_cp_cross_mounts() {
    let Team { ann, bob, server: _server, .. } = Team::new("").await;
    bob.device.write("up/team/sub/c", "gamma");
    bob.device.write("up/team/a", "alpha 2");
    bob.device.write("up/own", "own");
    bob.ok("put up/. /").await;
    bob.ok("mkdir team team/empty").await;
    assert_eq!(
        ann.tree().await,
        ["team/", "team/a", "team/empty/", "team/sub/", "team/sub/b", "team/sub/c"]
    );
    bob.ok("get / down").await;
    assert_eq!(
        [bob.device.read("down/team/a"), bob.device.read("down/own")],
        [&b"alpha 2"[..], b"own"]
    );

    bob.put("own", "own 2").await;
    assert_eq!(bob.ok("mv own team/sub").await.trim(), "Moved to team/sub/own");
    assert_eq!(ann.json("history team/sub/own").await["versions"].as_array().unwrap().len(), 2);
    assert_eq!(ann.json("cp team mine").await["files"], 4);
    assert_eq!(ann.json("history mine/sub/own").await["versions"].as_array().unwrap().len(), 1);
    ann.put("mine/a", "alpha 3").await;
    ann.ok("cp mine/. team").await;
    assert_eq!(bob.read("team/a").await, "alpha 3");
    ann.run("mv mine/a team").await.failed_with("already exists");

    bob.ok("mv team/sub out").await;
    bob.ok("rm team/a team/empty").await;
    assert_eq!(ann.ok("ls team").await, "");
    assert_eq!(ann.ok("restore team/a").await.trim(), "Restored team/a");
    assert_eq!(bob.tree().await, ["out/", "out/b", "out/c", "out/own", "team/", "team/a"]);
}

#[tokio::test]
async fn nothing_done_to_a_mount_changes_what_it_shows() {
    let team = Team::new("").await;
    let (ann, bob) = (&team.ann, &team.bob);
    let shown = async || bob.api.get(&team.route("entries")).await.ok();
    let before = shown().await;
    bob.ok("mv team Team").await;
    bob.ok("mv Team box/renamed").await;
    assert_eq!(bob.read("box/renamed/a").await, "alpha");
    bob.run("cp box copy").await.failed_with("left out");
    bob.put("other/renamed/a", "over").await;
    bob.run("cp other/. box").await.failed_with("shared folder");
    bob.ok("rm -r box").await;
    assert_eq!(bob.json("share list").await["shares"][0]["path"], Value::Null);
    bob.ok("share accept team --at back").await;
    bob.ok("rm back").await;
    bob.ok("share accept team").await;

    for person in [ann, bob] {
        person.ok("rewind --seq 0 --yes").await;
        assert_eq!(person.tree().await, ["team/", "team/a", "team/sub/", "team/sub/b"]);
    }
    ann.run("rewind team --to 1h --yes").await.failed_with("goes back only");
    assert_eq!(shown().await, before);
    team.server.device().ok(&["admin", "verify"]).await;
}

#[tokio::test]
async fn shared_folders_do_not_nest() {
    let Team { ann, server: _server, .. } = Team::new("").await;
    ann.put("second/x", "x").await;
    ann.ok("share add second").await;
    ann.ok("mv second box/second").await;
    for command in ["share add team/sub", "share add box", "mv box team", "mv box/second team"] {
        ann.run(command).await.failed_with("nested_share");
    }
    ann.ok("rm box/second").await;
    ann.run("share accept second --at team/in").await.failed_with("nested_share");
    ann.run("share add /").await.failed_with("top folder");
    ann.run("share add home bob").await.failed_with("whole drive");
    ann.put("file", "x").await;
    ann.run("share add file").await.failed_with("not a folder");
}
