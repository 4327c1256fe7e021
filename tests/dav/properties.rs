//! Dead properties stay with their entries.

use super::*;

#[tokio::test]
async fn properties_follow_versions_moves_copies_and_the_trash() {
    let (_server, ann) = start().await;
    ann.mkcol("a").await;
    ann.put("a/file", "one").await;
    for (path, colour) in [("a", "green"), ("a/file", "red")] {
        expect(207, ann.set(path, &format!("<colour>{colour}</colour>")).await);
    }
    ann.put("a/file", "two").await;
    expect(201, ann.carry("COPY", "a", "b", &[]).await);
    ann.api.post(&ann.route("copy"), json!({"path": "a", "to": "c"})).await.ok();
    ann.commit(json!([{"op": "move", "path": "a", "to": "d"}, {"op": "delete", "path": "d"}]))
        .await;
    ann.commit(json!([{"op": "restore", "path": "d"}])).await;
    for folder in ["b", "c", "d"] {
        assert_eq!(ann.colour(folder).await.unwrap(), "green");
        assert_eq!(ann.colour(&format!("{folder}/file")).await.unwrap(), "red");
    }

    expect(204, ann.send("DELETE", "b/file", &[], "").await);
    ann.put("b/file", "new").await;
    assert_eq!(ann.colour("b/file").await, None);
    expect(204, ann.carry("COPY", "b/file", "c/file", &[]).await);
    assert_eq!(ann.colour("c/file").await, None);
}

#[tokio::test]
async fn a_patch_is_made_whole_or_not_at_all() {
    let (_server, ann) = start().await;
    ann.put("file", "").await;
    let mixed = expect(207, ann.set("file", "<colour>red</colour><D:getetag>x</D:getetag>").await);
    assert_eq!(
        each(&mixed, "status"),
        ["HTTP/1.1 403 Forbidden", "HTTP/1.1 424 Failed Dependency"]
    );
    let undated =
        ann.set("file", "<colour>red</colour><D:lastmodified>soon</D:lastmodified>").await;
    assert_eq!(each(&undated, "status")[0], "HTTP/1.1 409 Conflict");
    let long = |name| format!("<{name}>{}</{name}>", "x".repeat(9000));
    expect(207, ann.set("file", &long("first")).await);
    expect(413, ann.set("file", &format!("<colour>red</colour>{}", long("second"))).await);
    assert_eq!(ann.colour("file").await, None);
    expect(404, ann.set("missing", "<colour>red</colour>").await);
}

#[tokio::test]
async fn properties_survive_a_backup_and_a_restore() {
    let (server, ann) = start().await;
    ann.put("file", "content").await;
    expect(207, ann.set("file", "<colour>red</colour>").await);
    let operator = server.device().env("TIDEMARK_BACKUP_PASSPHRASE", "a long enough passphrase");
    let (backups, mut restored) = (operator.path("backups"), Server::builder().stopped());
    let (backups, data) = (backups.to_str().unwrap(), restored.data_dir());
    operator.ok(&["admin", "backup", backups]).await;
    operator.ok(&["admin", "restore", backups, "--data", data.to_str().unwrap()]).await;
    restored.restart().await;
    assert_eq!(Dav::of(&restored, "ann", &ann.token).await.colour("file").await.unwrap(), "red");
}
