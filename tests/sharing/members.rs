//! Who gets what of a shared folder, and who pays.

use tidemark_protocol::Hash;

use super::*;

#[tokio::test]
async fn a_shared_folder_keeps_its_path_and_versions_and_shows_nothing_else() {
    let server = Server::start().await;
    let (ann, bob) = (Person::new(&server, "ann").await, Person::new(&server, "bob").await);
    ann.put("work/team/doc", "first").await;
    let doc = ann.put("work/team/doc", "second").await;
    ann.put("work/team/regretted", "deleted secret").await;
    ann.ok("rm work/team/regretted").await;
    let private = ann.put("work/private", "secret").await;
    let before = ann.json("history work/team/doc").await;
    let namespace = ann.share("work/team", &bob, "").await;

    assert_eq!(ann.read("work/team/doc").await, "second");
    let after = bob.json("history team/doc").await;
    assert_eq!(each(&after["versions"], "committedAt"), each(&before["versions"], "committedAt"));
    let first = text(&after["versions"][1]["fileVersionId"]);
    assert_eq!(bob.read(&format!("team/doc?versionId={first}")).await, "first");
    let old_id = format!("/v1/files/{}", text(&doc["fileId"]));
    assert_eq!(ann.api.get(&old_id).await.problem(410, "moved")["movedTo"], after["fileId"]);

    assert_eq!(bob.tree().await, ["team/", "team/doc"]);
    assert_eq!(bob.json("trash team").await["entries"], json!([]));
    bob.api.get(&old_id).await.problem(404, "not_found");
    bob.api.get(&format!("/v1/files/{}", text(&private["fileId"]))).await.problem(404, "not_found");
    let hashes = json!(["secret", "deleted secret"].map(|it| Hash::of(it.as_bytes())));
    let route = format!("/v1/namespaces/{namespace}/chunks/missing");
    assert_eq!(bob.api.post(&route, json!({"hashes": hashes})).await.ok()["missingChunks"], hashes);

    let trash = ann.json("trash work/team").await;
    assert_eq!(each(&trash["entries"], "path"), ["work/team/regretted"]);
    ann.ok(&format!("restore --id {}", text(&trash["entries"][0]["fileId"]))).await;
    assert_eq!(ann.read("work/team (restored)/regretted").await, "deleted secret");
    server.device().ok(&["admin", "verify"]).await;
    let audit = server.api().get("/v1/admin/audit?kind=sharing").await.ok();
    assert_eq!(each(&audit["events"], "action"), ["share.accept", "share.member", "job.start"]);
}

#[tokio::test]
async fn an_invitation_gives_nothing_until_it_is_accepted_and_tells_nothing() {
    let team = Team::new("").await;
    let (ann, cy) = (&team.ann, Person::new(&team.server, "cy").await);
    let members = ann.json("share add team CY nobody").await["members"].take();
    assert_eq!(members[2].to_string().replace("CY", "nobody"), members[3].to_string());
    assert_eq!(each(&team.bob.json("share members team").await["members"], "name"), ["ann", "bob"]);

    cy.put("team/mine", "private").await;
    cy.api.get(&team.route("entries")).await.problem(404, "not_found");
    assert_eq!(each(&cy.json("namespace list").await["namespaces"], "name"), ["home"]);
    let invitation = cy.json("share list").await["shares"][0].take();
    assert_eq!((&invitation["invited"], &invitation["size"]), (&json!(true), &json!(9)));

    assert_eq!(cy.json("share accept team").await["path"], "team (2)");
    assert_eq!(cy.read("team (2)/a").await, "alpha");
    assert_eq!(each(&cy.json("namespace list").await["namespaces"], "name"), ["home", "team"]);
    let first = cy.api.get("/v1/namespaces?limit=1").await.ok();
    let second =
        cy.api.get(&format!("/v1/namespaces?page={}", text(&first["nextPage"]))).await.ok();
    assert_eq!(each(&second["namespaces"], "name"), ["team"]);

    cy.ok(&format!("share leave {}", team.namespace)).await;
    assert_eq!(cy.tree().await, ["team/", "team/mine"]);
    cy.run(&format!("share accept {}", team.namespace)).await.failed_with("no namespace");
}

#[tokio::test]
async fn a_viewer_reads_an_editor_writes_and_only_the_owner_decides() {
    let Team { ann, bob, namespace, server: _server } = Team::new(" --viewer").await;
    assert_eq!(bob.read("team/sub/b").await, "beta");
    bob.try_put("team/a", "mine").await.problem(403, "forbidden");
    bob.run("mv team/a out").await.failed_with("not change it");
    bob.ok("cp team/a out").await;

    ann.ok("share add team bob").await;
    assert_eq!(bob.put("team/a", "mine").await["path"], "team/a");
    assert_eq!(ann.read("team/a").await, "mine");
    bob.run("share add team cy").await.failed_with("only the owner");
    bob.run("share take team").await.failed_with("not offered");
    ann.run("share leave team").await.failed_with("owner cannot leave");

    let cursor = bob.api.get(&format!("/v1/namespaces/{namespace}")).await.ok()["cursor"].take();
    let poll = format!("/v1/changes?namespaceId={namespace}&cursor={}&wait=300", text(&cursor));
    let (polled, _) = tokio::join!(bob.api.get(&poll), ann.ok("share remove team bob"));
    polled.problem(404, "not_found");
    assert_eq!(bob.tree().await, ["out"]);
    bob.ok("restore team").await;
    bob.get("team/a").await.problem(404, "not_found");
}

#[tokio::test]
async fn a_token_that_is_held_to_a_namespace_gets_through_no_mount_and_starts_no_job() {
    let team = Team::new("").await;
    let ann = &team.ann;
    let old = ann.put("own", "own").await;
    let moved = ann.put("moved", "moved").await;
    ann.ok("mv moved team").await;
    let token = json!({"device": "held", "namespaceId": ann.home});
    let token = ann.api.post("/v1/me/tokens", token).await.ok();
    let held = ann.api.with_token(Some(text(&token["token"])));

    assert_eq!(held.get(&ann.route("entries/team")).await.ok()["children"], json!([]));
    held.get(&ann.route("content/team/a")).await.problem(404, "not_found");
    held.put(&ann.route("content/team/c"), "c").await.problem(404, "not_found");
    held.get(&format!("/v1/files/{}", text(&moved["fileId"]))).await.problem(404, "not_found");
    let forwards = held.post(&ann.route("forwards"), json!({"fileIds": [moved["fileId"]]})).await;
    assert_eq!(forwards.ok()["forwards"], json!([]));
    for job in [
        json!({"kind": "copy", "path": "team/a", "to": "a"}),
        json!({"kind": "copy", "path": "team", "to": "a"}),
        json!({"kind": "move", "fileId": old["fileId"], "to": "team/own"}),
    ] {
        held.post(&ann.route("jobs"), job).await.problem(404, "not_found");
    }
    assert_eq!(held.get("/v1/jobs").await.ok()["jobs"], json!([]));
    assert_eq!(held.get("/v1/shares").await.ok()["shares"], json!([]));
}

#[tokio::test]
async fn the_owner_pays_and_ownership_passes_only_to_one_who_takes_it() {
    let team = Team::new("").await;
    let Team { ann, bob, .. } = &team;
    team.limit("ann", "100B").await;
    team.limit("bob", "10B").await;
    bob.put("team/big", vec![1; 50]).await;
    bob.try_put("team/more", vec![2; 50]).await.problem(507, "quota_exceeded");
    // A full quota is no bar to sharing what it already pays for.
    ann.put("second/file", vec![3; 41]).await;
    ann.ok("share add second").await;
    ann.try_put("one", "1").await.problem(507, "quota_exceeded");
    ann.run("cp team/big copy").await.failed_with("quota");

    ann.ok("share offer team bob").await;
    bob.run("share take team").await.failed_with("quota");
    team.limit("bob", "60B").await;
    assert_eq!(each(&bob.json("share take team").await["members"], "role"), ["owner", "editor"]);
    ann.put("freed", vec![4; 59]).await;
    ann.try_put("team/two", "22").await.problem(507, "quota_exceeded");
    ann.ok("share leave team").await;
}

#[tokio::test]
async fn an_editor_can_save_a_folder_whose_owner_is_deleted() {
    let Team { mut server, ann, bob, .. } = Team::new("").await;
    ann.put("doomed/c", "gamma").await;
    ann.share("doomed", &bob, " --viewer").await;
    server.api().delete("/v1/admin/users/ann").await.ok();
    assert_eq!(bob.read("doomed/c").await, "gamma");
    bob.run("share take doomed").await.failed_with("not offered");
    bob.ok("share take team").await;

    server.terminate().await;
    server.set_env("TIDEMARK_RETENTION", "1ms");
    server.set_env("TIDEMARK_GC_GRACE", "1s");
    server.restart().await;
    wait_until("the purge", async || {
        server.api().post("/v1/admin/gc", json!({})).await.ok();
        bob.get("doomed/c").await.status == 404
    })
    .await;
    assert_eq!(bob.read("team/a").await, "alpha");
    assert_eq!(each(&bob.json("share list").await["shares"], "name"), ["team"]);
    assert_eq!(each(&bob.json("share members team").await["members"], "name"), ["bob"]);
}

#[tokio::test]
async fn a_link_follows_its_entry_through_a_share_and_a_move_while_its_maker_may_read() {
    let server = Server::start().await;
    let (ann, bob) = (Person::new(&server, "ann").await, Person::new(&server, "bob").await);
    ann.put("team/doc", "first").await;
    let anyone = server.api().with_token(None);
    let link = async |path: &str| {
        let url = ann.json(&format!("link add {path}")).await["url"].take();
        format!("/v1/public/{}", text(&url).rsplit('/').next().unwrap())
    };
    let (folder, file) = (link("team").await, link("team/doc").await);
    ann.share("team", &bob, "").await;
    bob.put("team/doc", "second").await;
    assert_eq!(anyone.get(&format!("{folder}/content/doc")).await.text(), "second");
    assert_eq!(anyone.get(&format!("{}/content/doc", link("team").await)).await.text(), "second");

    ann.ok("mv team/doc mine").await;
    assert_eq!(anyone.get(&format!("{file}/entries")).await.ok()["name"], "mine");
    ann.ok("mv mine team").await;
    bob.ok("mv team/mine taken").await;
    anyone.get(&format!("{file}/entries")).await.problem(404, "not_found");
}
