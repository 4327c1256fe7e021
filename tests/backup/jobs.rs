//! Shares and moves that a backup catches halfway.

use std::fs;

use serde_json::json;
use tidemark_protocol::Chunk;

use super::{Operator, files, put, read};
use crate::harness::{Fault, Garage, Proxy, Server, wait_until};

#[tokio::test]
async fn moves_that_began_during_a_backup_are_undone_by_a_restore_and_named_by_an_export() {
    let builder =
        Server::builder().env("TIDEMARK_UPLOAD_EXPIRY", "1ms").env("TIDEMARK_GC_GRACE", "1ms");
    let (server, garage) = tokio::join!(builder.clone().start(), Garage::start());
    let proxy = Proxy::to(garage.address()).await;
    let operator = Operator::with_bucket(&server, &garage, &proxy);
    let (api, device, home) = (server.api(), &operator.device, server.home().await);
    let add = async |name| {
        let added = device.json(&["namespace", "add", name]).await;
        added["namespaceId"].as_str().unwrap().to_owned()
    };
    let mkdir = async |paths: Vec<String>| {
        let ops = Vec::from_iter(paths.iter().map(|path| json!({"op": "mkdir", "path": path})));
        api.post(&format!("/v1/namespaces/{home}/commit"), json!({"ops": ops})).await
    };
    let start_move = async |path: &str, namespace: &str| {
        let job = json!({"kind": "move", "path": path, "toNamespaceId": namespace, "to": path});
        let job = api.post(&format!("/v1/namespaces/{home}/jobs"), job).await.ok();
        job["jobId"].as_str().unwrap().to_owned()
    };
    let (listed, store) = (add("listed").await, server.data_dir().join("store"));
    let marker = files(&store).remove(0);
    // A file in the place of its folder keeps the namespace from storing packs.
    fs::write(marker.with_file_name(&listed), "").unwrap();

    // Collecting this pack makes the backup save a later shard than control state.
    let before = files(&store);
    let abandoned = vec![(Chunk::of(b"abandoned"), "abandoned".into())];
    server.client().upload_missing(home, abandoned).await.unwrap();
    let pack = files(&store).into_iter().find(|file| !before.contains(file)).unwrap();
    let route = format!("HEAD /{}", pack.file_name().unwrap().display());
    let mut held = proxy.inject(&route, Fault::HoldRequest(0));
    let moved = ["box/m1", "box/m2", "box/m3"];
    tokio::join!(operator.json("backup", &[]), async {
        held.sprung().await;
        let is_gone = async || {
            device.run(&["admin", "gc"]).await;
            !pack.exists()
        };
        wait_until("the pack to be collected", is_gone).await;
        let unlisted = add("unlisted").await;
        for path in moved {
            put(&server, path, path).await;
            device.ok(&["job", "wait", &start_move(path, &unlisted).await]).await;
        }

        // The first walk is held in its last load, and the second, with `box` frozen, in its first.
        for folder in 0..2 {
            mkdir(Vec::from_iter((0..750).map(|n| format!("box/f{folder}/{n}")))).await.ok();
        }
        put(&server, "box/z", "z").await;
        start_move("box", &listed).await;
        wait_until("the job to be held", async || server.log().contains("a job is held up")).await;
        put(&server, "box/a", "a").await;
        device.ok(&["mv", "box/z", "z"]).await;
        let probe = async || mkdir(vec![format!("box/p{}", rand::random::<u64>())]).await;
        wait_until("the freeze", async || probe().await.status == 503).await;
        held.release();
    });

    let said = operator.run("export", &["out"]).await.failed_with("the 3 that could not");
    assert!(moved.iter().all(|path| said.contains(&format!("home/{path}"))), "{said}");

    let mut restored = builder.env("TIDEMARK_RETENTION", "1ms").stopped();
    operator.restore_to(&restored, &[]).await.ok();
    restored.restart().await;
    for path in moved {
        assert_eq!(read(&restored, path).await.unwrap(), path.as_bytes());
    }
    put(&restored, "box/thawed", "").await;
    let (api, device) = (restored.api(), restored.device());
    api.put(&format!("/v1/namespaces/{listed}/content/file"), "file").await.ok();
    device.ok(&["rm", "file", "--namespace", "listed"]).await;
    wait_until("the destination to be collected", async || {
        device.ok(&["admin", "gc"]).await;
        restored.client().usage(listed.parse().unwrap()).await.unwrap().unique_bytes == 0
    })
    .await;
    device.ok(&["admin", "verify"]).await;
}
