//! Jobs under edits, crashes, collection and cancels.

use std::fs;
use std::path::PathBuf;

use tidemark_protocol::Chunk;

use super::*;
use crate::harness::{Cluster, Fault, MIB, noise};

/// Keeps a namespace from storing packs, and so holds a job that copies content to it.
struct Dam(PathBuf);

impl Dam {
    fn at(team: &Team) -> Self {
        let is_packs = |path: &PathBuf| {
            path.ends_with("packs")
                && path.to_string_lossy().contains(&team.namespace["ns_".len()..])
        };
        let all = walkdir::WalkDir::new(team.server.data_dir()).into_iter().flatten();
        let packs = all.map(walkdir::DirEntry::into_path).find(is_packs).unwrap();
        fs::rename(&packs, packs.with_extension("aside")).unwrap();
        fs::write(&packs, "").unwrap();
        Self(packs)
    }

    fn open(self) {
        fs::remove_file(&self.0).unwrap();
        fs::rename(self.0.with_extension("aside"), &self.0).unwrap();
    }
}

async fn held_move(team: &Team, by: &Person) -> (Dam, Value) {
    by.put("box/kept", "kept").await;
    by.put("box/edited", "before").await;
    let dam = Dam::at(team);
    let job = by.start(json!({"kind": "move", "path": "box", "to": "team/box"})).await.ok();
    wait_until("the job to be held", async || team.server.log().contains("a job is held up")).await;
    (dam, job)
}

/// `big/FOLDER/FILE`, a hundred to a folder.
async fn many_files(person: &Person, thousands: usize) {
    person.put("big/seed", "seed").await;
    for thousand in 0..thousands {
        let put = |n| json!({"op": "put", "path": format!("big/{}/{n}", n / 100), "chunks": [Chunk::of(b"seed")]});
        let ops = Vec::from_iter((thousand * 1000..(thousand + 1) * 1000).map(put));
        person.api.post(&person.route("commit"), json!({"ops": ops})).await.ok();
    }
}

#[tokio::test]
async fn a_move_outlasts_a_crash_and_takes_along_what_was_changed_meanwhile() {
    let mut team = Team::new("").await;
    let large = noise(1, 24 * MIB);
    team.bob.put("box/large", large.clone()).await;
    team.bob.put("box/withdrawn", "private").await;
    let (dam, job) = held_move(&team, &team.bob).await;
    let bob = &team.bob;
    assert!(bob.ok("job list").await.contains("copying content"));
    bob.put("box/edited", "after").await;
    bob.put("box/added", "added").await;
    bob.ok("mv box/withdrawn withdrawn").await;
    team.server.kill();
    dam.open();
    team.server.restart().await;

    bob.ok(&format!("job wait {}", text(&job["jobId"]))).await;
    assert_eq!(team.ann.ok("ls team/box").await, "added\nedited\nkept\nlarge\n");
    assert_eq!(team.ann.read("team/box/edited").await, "after");
    assert!(team.ann.get("team/box/large").await.body == large);
    assert_eq!(bob.ok("ls").await, "team/\nwithdrawn\n");
    team.server.device().ok(&["admin", "verify"]).await;
}

#[tokio::test]
async fn a_job_that_is_cancelled_or_loses_its_access_leaves_its_source() {
    let team = Team::new("").await;
    let Team { ann, bob, .. } = &team;
    let (_dam, job) = held_move(&team, bob).await;
    ann.api.delete(&format!("/v1/jobs/{}", text(&job["jobId"]))).await.problem(404, "not_found");
    let cancelled = bob.json(&format!("job cancel {}", text(&job["jobId"]))).await;
    assert_eq!(cancelled["error"]["code"], "cancelled");

    let job = bob.start(json!({"kind": "move", "path": "box", "to": "team/box"})).await.ok();
    ann.ok("share remove team bob").await;
    assert_eq!(bob.ended(&job).await["error"]["code"], "not_found");
    assert_eq!(bob.tree().await, ["box/", "box/edited", "box/kept"]);
    assert_eq!(ann.ok("ls team").await, "a\nsub/\n");
}

#[tokio::test]
async fn a_share_that_fails_leaves_no_namespace() {
    let server = Server::start().await;
    let ann = Person::new(&server, "ann").await;
    ann.put("box/lost", "lost").await;
    let all = walkdir::WalkDir::new(server.data_dir()).into_iter().flatten();
    let is_pack = |it: &walkdir::DirEntry| {
        it.file_type().is_file() && it.path().to_string_lossy().contains("/packs/")
    };
    all.filter(is_pack).for_each(|pack| fs::remove_file(pack.path()).unwrap());
    ann.run("share add box").await.failed_with("damaged");
    assert_eq!(ann.json("share list").await["shares"], json!([]));

    ann.put("box/lost", "lost").await;
    ann.ok("share add box").await;
    assert_eq!(each(&ann.json("namespace list").await["namespaces"], "name"), ["box", "home"]);
}

#[tokio::test]
async fn a_large_share_outlasts_a_crash_and_collection_and_loses_no_edit() {
    let mut server = Server::builder().env("TIDEMARK_GC_GRACE", "1s").start().await;
    let ann = Person::new(&server, "ann").await;
    many_files(&ann, 8).await;
    let new = json!({"kind": "share", "path": "big", "idempotencyKey": "k"});
    let job = ann.start(new.clone()).await.ok();
    let partway = ann.job_when(&job, |job| job["doneEntries"] != 0).await;
    server.kill();
    assert_eq!(partway["state"], "entries");
    server.restart().await;

    let mut written = 0;
    while ann.job_when(&job, |_| true).await["endedAt"].is_null() || written == 0 {
        server.api().post("/v1/admin/gc", json!({})).await.ok();
        let reply = ann.try_put(&format!("big/new/{written}"), written.to_string()).await;
        assert!(matches!(reply.status, 200 | 503), "{}", reply.text());
        written += usize::from(reply.status == 200);
    }
    for n in 0..written {
        assert_eq!(ann.read(&format!("big/new/{n}")).await, n.to_string());
    }
    assert_eq!(ann.tree().await.len(), 8000 + 80 + 3 + written);
    let again = ann.start(new).await.ok();
    assert_eq!((&again["jobId"], &again["state"]), (&job["jobId"], &json!("done")));
    server.device().ok(&["admin", "verify"]).await;
}

#[tokio::test]
async fn a_share_outlasts_its_leader_in_a_cluster_whose_nodes_lack_some_shards() {
    let mut cluster = Cluster::of(5).await;
    let mut ann = Person::new(&cluster[0], "ann").await;
    many_files(&ann, 4).await;
    let job = ann.start(json!({"kind": "share", "path": "big"})).await.ok();
    assert_eq!(ann.job_when(&job, |job| job["doneEntries"] != 0).await["state"], "entries");
    let runner =
        cluster.nodes.iter().position(|node| node.log().contains("taking up a job")).unwrap();
    cluster[runner].kill();

    ann.api = cluster[(runner + 1) % 5].api().with_token(Some(&ann.token));
    assert_eq!(ann.ended(&job).await["doneEntries"], 4000 + 40 + 2);
    cluster[runner].restart().await;
    cluster.assert_replicas_agree().await;
    for node in &cluster.nodes {
        ann.api = node.api().with_token(Some(&ann.token));
        assert_eq!(ann.read("big/39/3999").await, "seed");
    }
}

#[tokio::test]
async fn names_that_differ_only_in_case_stay_apart_in_a_drive_that_folds_it() {
    let server = Server::start().await;
    let ann = Person::new(&server, "ann").await;
    ann.ok("namespace add exact --case-sensitive").await;
    ann.ok("share accept exact").await;
    // The first version of `f` is all of `F`.
    for (path, content) in [("F", "old"), ("f", "old"), ("f", "new"), ("D/x", "1"), ("d/x", "2")] {
        ann.put(&format!("exact/box/{path}"), content).await;
    }
    for command in ["cp exact/box copied", "cp exact/box/. copied", "mv exact/box moved"] {
        ann.ok(command).await;
    }
    for top in ["copied", "moved"] {
        assert_eq!(ann.ok(&format!("ls -r {top}")).await.lines().count(), 6);
        let twins =
            [("F", "old"), ("f (name clash)", "new"), ("D/x", "1"), ("d (name clash)/x", "2")];
        for (path, content) in twins {
            assert_eq!(ann.read(&format!("{top}/{path}")).await, content);
        }
    }
}

#[tokio::test]
async fn a_put_that_is_under_way_follows_its_folder_into_a_share() {
    let server = Server::start().await;
    let (ann, bob) = (Person::new(&server, "ann").await, Person::new(&server, "bob").await);
    ann.put("team/a", "before").await;
    for name in ["team/a", "team/sub/b", "own"] {
        ann.device.write(format!("up/{name}"), name);
    }
    let mut commit = ann.proxy.inject("POST /commit", Fault::HoldRequest(0));
    let (put, ()) = tokio::join!(ann.json("put up/. /"), async {
        commit.sprung().await;
        ann.share("team", &bob, "").await;
        commit.release();
    });
    assert_eq!((&put["files"], &put["bytes"]), (&json!(3), &json!(19)));
    assert_eq!(bob.tree().await, ["team/", "team/a", "team/sub/", "team/sub/b"]);
    assert_eq!([bob.read("team/a").await, ann.read("own").await], ["team/a", "own"]);
}
