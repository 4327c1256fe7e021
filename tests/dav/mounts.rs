//! Shared folders, through their mounts.

use super::*;
use crate::harness::Clamd;

/// Ann has shared `team`, which holds `plan`, with Bob.
async fn team(server: &Server, flags: &[&str]) -> (Dav, Dav, String) {
    let (ann, bob) = (Dav::add(server, "ann").await, Dav::add(server, "bob").await);
    ann.mkcol("team").await;
    ann.put("team/plan", "alpha").await;
    expect(207, ann.set("team/plan", "<colour>red</colour>").await);
    let namespace = ann.share(server, "team", &bob, flags).await;
    (ann, bob, namespace)
}

#[tokio::test]
async fn members_meet_each_others_files_and_locks() {
    let server = Server::start().await;
    let (ann, bob, namespace) = team(&server, &[]).await;
    expect(201, bob.carry("MOVE", "team", "work", &[]).await);
    assert_eq!(bob.list("work").await, ["/dav/work/plan"]);
    assert_eq!(bob.colour("work/plan").await.unwrap(), "red");
    let shown = async || each(&bob.send("PROPFIND", "", &[("depth", "1")], "").await, "getetag");
    let before = shown().await;
    ann.put("team/plan", "beta").await;
    assert_eq!(bob.read("work/plan").await, "beta");
    assert_ne!(shown().await[1], before[1]);

    let token = ann.lock("team/plan", &[]).await;
    assert_eq!(each(&bob.look("work/plan").await, "lockroot"), ["<D:href>/dav/work/plan</D:href>"]);
    expect(423, bob.send("PUT", "work/plan", &[("if", &format!("({token})"))], "").await);
    expect(403, bob.send("UNLOCK", "work/plan", &[("lock-token", &token)], "").await);
    expect(204, ann.send("UNLOCK", "team/plan", &[("lock-token", &token)], "").await);
    let token = bob.lock("work", &[]).await;
    expect(423, ann.send("PUT", "team/new", &[], "").await);
    expect(204, ann.send("UNLOCK", "team", &[("lock-token", &token)], "").await);

    let there = bob.bounded(&server, json!({"namespaceId": namespace})).await;
    assert_eq!(there.list("").await, ["/dav/plan"]);
    let at_home = bob.bounded(&server, json!({"namespaceId": bob.home})).await;
    assert_eq!(at_home.list("").await, ["/dav/work/"]);
    assert_eq!(at_home.list("work").await, [""; 0]);
    expect(404, at_home.get("work/plan").await);

    bob.put("file", "").await;
    expect(403, bob.carry("MOVE", "file", "work", &[]).await);
    expect(204, bob.send("DELETE", "work", &[], "").await);
    assert_eq!(ann.read("team/plan").await, "beta");
}

#[tokio::test]
async fn entries_move_and_copy_into_and_out_of_a_shared_folder() {
    let server = Server::start().await;
    let (ann, bob, _) = team(&server, &[]).await;
    bob.mkcol("mine").await;
    bob.put("mine/file", "one").await;
    bob.put("mine/file", "two").await;
    expect(207, bob.set("mine", "<colour>blue</colour>").await);
    expect(201, bob.carry("COPY", "mine", "team/shell", &[("depth", "0")]).await);
    assert_eq!(ann.list("team/shell").await, [""; 0]);
    assert_eq!(ann.colour("team/shell").await.unwrap(), "blue");
    expect(409, bob.carry("MOVE", "mine", "team/no/where", &[]).await);
    expect(412, bob.carry("MOVE", "mine", "team/shell", &[("overwrite", "F")]).await);
    server.device().ok(&["admin", "user", "quota", "ann", "6"]).await;
    expect(507, bob.carry("MOVE", "mine", "team/shell", &[]).await);
    assert_eq!(ann.list("team").await, ["/dav/team/plan", "/dav/team/shell/"]);
    server.device().ok(&["admin", "user", "quota", "ann", "1000"]).await;
    expect(204, bob.carry("MOVE", "mine", "team/shell", &[]).await);
    assert_eq!(ann.history("team/shell/file").await, ["two", "one"]);
    assert_eq!(ann.colour("team/shell").await.unwrap(), "blue");

    bob.put("draft", "beta").await;
    let held = format!("</dav/team/plan> ({})", bob.lock("team/plan", &[]).await);
    expect(423, bob.carry("MOVE", "draft", "team/plan", &[]).await);
    expect(204, bob.carry("MOVE", "draft", "team/plan", &[("if", &held)]).await);
    assert_eq!(ann.history("team/plan").await, ["beta", "alpha"]);
    expect(423, ann.carry("MOVE", "team/plan", "taken", &[]).await);

    expect(201, bob.carry("COPY", "team", "copy", &[]).await);
    assert_eq!(bob.list("").await, ["/dav/copy/", "/dav/team/"]);
    assert_eq!(bob.read("copy/shell/file").await, "two");
    expect(201, bob.carry("MOVE", "team", "copy/team", &[]).await);
    let partial = expect(207, bob.carry("COPY", "copy", "again", &[]).await);
    assert_eq!(each(&partial, "href"), ["/dav/again/team"]);
}

#[tokio::test]
async fn a_viewer_changes_nothing_and_gets_no_malware() {
    let mut clamd = Clamd::stopped();
    clamd.start().await;
    let builder = Server::builder().env("TIDEMARK_CLAMD", clamd.socket().to_str().unwrap());
    let server = builder.start().await;
    let (ann, bob, _) = team(&server, &["--viewer"]).await;
    super::refusals::assert_read_only(&bob, "team/plan").await;
    expect(201, bob.carry("COPY", "team/plan", "mine", &[]).await);
    bob.put("other", "kept").await;
    expect(403, bob.carry("MOVE", "team/plan", "other", &[]).await);

    ann.put("team/bad", Clamd::MARK).await;
    wait_until("a verdict", async || bob.get("team/bad").await.status == 403).await;
    expect(403, bob.carry("COPY", "team/bad", "bad", &[]).await);
    assert_eq!(ann.read("team/bad").await, Clamd::MARK);
}
