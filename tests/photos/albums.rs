//! Albums.

use super::*;

async fn with_photos(owner: &Owner) {
    for (path, day) in [("team/a.jpg", 3), ("b.jpg", 2), ("team/c.jpg", 1)] {
        owner.put(path, dated(&format!("2021:03:{day:02} 10:00:00"))).await;
    }
    owner.counts(3).await;
}

#[tokio::test]
async fn an_album_lists_by_date_and_outlasts_deletes_shares_and_a_rebuild() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    with_photos(&owner).await;
    owner.ok("sync d --once").await;
    let album = owner.json("album create Trip team/a.jpg b.jpg").await;
    assert_eq!(owner.ok("album add trip team/c.jpg b.jpg").await, "Trip: 3 photos\n");
    owner.ok("album rename TRIP Spring").await;
    let route = format!("/v1/albums/{}/photos", text(&album["albumId"]));
    let holds = async |expected: &[&str]| owner.when(&route, |it| names(it) == expected).await;
    let first = owner.api.get(&format!("{route}?limit=2")).await.ok();
    let rest = owner.api.get(&format!("{route}?page={}", text(&first["nextPage"]))).await.ok();
    assert_eq!([names(&first), names(&rest)], [vec!["c.jpg", "b.jpg"], vec!["a.jpg"]]);

    owner.ok("rm b.jpg").await;
    holds(&["c.jpg", "a.jpg"]).await;
    owner.ok("restore b.jpg").await;
    owner.ok("share add team").await;
    owner.counts(1).await;
    owner.ok("admin index rebuild").await;
    holds(&["c.jpg", "b.jpg", "a.jpg"]).await;
    assert_eq!(owner.ok("album add Spring team/c.jpg").await, "Spring: 3 photos\n");
    assert_eq!(owner.ok("album remove Spring team/a.jpg").await, "Spring: 2 photos\n");
    assert_eq!(names(&owner.json("album show Spring").await), ["c.jpg", "b.jpg"]);

    // Its events pass through a device, the index and a check, and change nothing there.
    assert_eq!(owner.ok("sync d --once").await.matches("delete").count(), 0);
    assert_eq!(owner.device.names("d"), [".tidemark", "b.jpg", "team"]);
    owner.ok("admin index reconcile").await;
    owner.ok("admin verify").await;
    let changes = owner.api.get("/v1/changes").await.ok();
    let event = list(&changes["changes"]).iter().find(|it| it["operation"] == "album").unwrap();
    assert_eq!(
        event["album"],
        json!({"albumId": album["albumId"], "name": "Trip", "added": [], "removed": []})
    );

    owner.ok("album delete Spring").await;
    assert_eq!(owner.json("album list").await["albums"], json!([]));
    owner.api.get(&route).await.problem(404, "not_found");
    owner.shows(&["c.jpg", "b.jpg", "a.jpg"]).await;
}

#[tokio::test]
async fn a_bad_name_or_member_is_refused_and_a_retry_makes_one_album() {
    let server = Server::start().await;
    let owner = Owner::of(&server).await;
    let (albums, new) =
        (owner.route("albums"), json!({"name": " <b>Été</b> ", "idempotencyKey": "k"}));
    let album = owner.api.post(&albums, new.clone()).await.ok();
    assert_eq!(
        (&album["name"], &owner.api.post(&albums, new).await.ok()),
        (&json!("<b>Été</b>"), &album)
    );
    owner
        .api
        .post(&albums, json!({"name": "<B>e\u{301}té</b>"}))
        .await
        .problem(409, "already_exists");
    owner.api.post(&albums, json!({"name": "a\nb"})).await.problem(400, "invalid_name");
    owner.put("notes.txt", "x").await;
    owner
        .device
        .run(&["album", "add", text(&album["albumId"]), "notes.txt"])
        .await
        .failed_with("not a photo");
    owner.device.run(&["album", "create", "other", "notes.txt"]).await.failed_with("not a photo");
    owner.device.run(&["album", "show", "other"]).await.failed_with("there is no album");
    assert_eq!(owner.get("albums").await["albums"], json!([album]));
}

#[tokio::test]
async fn a_shared_album_shows_each_member_only_what_they_may_read() {
    let server = Server::start().await;
    let (ann, bob) = (Owner::named(&server, "ann").await, Owner::named(&server, "bob").await);
    with_photos(&ann).await;
    let team = text(&ann.json("share add team bob").await["namespaceId"]).to_owned();
    bob.ok(&format!("share accept {team}")).await;
    let private = ann.get("entries/b.jpg").await["fileId"].take();
    let album =
        ann.json(&format!("album create Ours a.jpg {} --namespace {team}", text(&private))).await;
    let route = format!("/v1/albums/{}/photos", text(&album["albumId"]));
    ann.when(&route, |it| names(it) == ["b.jpg", "a.jpg"]).await;
    assert_eq!(names(&bob.api.get(&route).await.ok()), ["a.jpg"]);
    bob.api.post(&route, json!({"add": [private]})).await.problem(404, "not_found");
}

#[tokio::test]
async fn a_photo_stays_in_its_album_when_the_namespace_that_it_came_from_is_purged() {
    let forgetful =
        Server::builder().env("TIDEMARK_RETENTION", "0s").env("TIDEMARK_GC_GRACE", "0s");
    let server = forgetful.start().await;
    let (admin, bob) = (Owner::of(&server).await, Owner::named(&server, "bob").await);
    with_photos(&bob).await;
    let team = bob.json("share add team admin").await;
    admin.ok(&format!("share accept {}", text(&team["namespaceId"]))).await;
    admin.ok("album create Trip team/a.jpg team/c.jpg").await;
    admin.ok("mv team/a.jpg mine.jpg").await;
    admin.api.delete("/v1/admin/users/bob").await.ok();
    admin.ok("admin gc").await;
    admin.shows(&["mine.jpg"]).await;
    assert_eq!(names(&admin.json("album show Trip").await), ["mine.jpg"]);
    assert_eq!(admin.json("album list").await["albums"][0]["memberCount"], 1);
}
