//! Access that ends while it is in use, on a node other than the one that ended it.

use std::time::Duration;

use rustix::process::Signal;

use super::*;
use crate::harness::Cluster;

/// What the manual promises.
pub(super) const BOUND: Duration = Duration::from_secs(5);

/// All that a token can have under way.
struct InUse {
    user: User,
    url: String,
    download: Exchange,
    upload: Exchange,
    polls: Vec<tokio::task::JoinHandle<Reply>>,
}

impl InUse {
    async fn on(node: &Server, user: &User, large: &Value) -> Self {
        let user = user.through(node);
        let (url, cursor) = (user.signed_url(large).await, large["cursor"].clone());
        let (one, many) = (user.api.clone(), user.api.clone());
        let route =
            format!("/v1/changes?namespaceId={}&wait=300&cursor={}", user.home, text(&cursor));
        let wait = json!({"cursors": [cursor], "wait": 300});
        let polls = vec![
            tokio::spawn(async move { one.get(&route).await }),
            tokio::spawn(async move { many.post("/v1/changes/wait", wait).await }),
        ];
        until_polls_are_parked(node, 2).await;
        let download = user.begin_download(node, "large").await;
        let upload = user.begin_upload(node, "late", LARGE).await;
        Self { user, url, download, upload, polls }
    }

    async fn assert_ended(mut self, status: u16) {
        self.upload.send(b"only the beginning").await;
        let anyone = self.user.api.with_token(None);
        let (me, signed, uploaded, downloaded) = tokio::join!(
            self.user.api.get("/v1/me"),
            anyone.get(&self.url),
            self.upload.status(),
            self.download.rest(),
        );
        assert_eq!((me.status, uploaded), (status, status));
        assert_eq!(signed.status, if status == 401 { 403 } else { status });
        assert!(downloaded < LARGE / 2, "{downloaded}");
        for poll in self.polls {
            assert_eq!(poll.await.unwrap().status, status);
        }
    }
}

#[tokio::test]
async fn revoking_disabling_and_expiry_each_end_all_that_is_under_way_on_another_node() {
    let cluster = Cluster::of(3).await;
    let (admin, ann) = (cluster[0].api(), User::add(&cluster[0], "ann").await);
    let large = ann.put("large", vec![0; LARGE]).await.ok();
    let ended = async |in_use: InUse| {
        wait_until("the node to hear", async || !in_use.user.works().await).await;
        in_use.assert_ended(401).await;
    };

    let in_use = InUse::on(&cluster[1], &ann.bounded(json!({})).await, &large).await;
    admin.delete(&format!("/v1/admin/tokens/{}", in_use.user.token_id)).await.ok();
    ended(in_use).await;

    ended(InUse::on(&cluster[2], &ann.bounded(json!({"expiresIn": 8})).await, &large).await).await;

    let in_use = InUse::on(&cluster[1], &ann, &large).await;
    admin.post("/v1/admin/users/ann/disable", json!({})).await.ok();
    ended(in_use).await;

    admin.post("/v1/admin/users/ann/enable", json!({})).await.ok();
    ann.read("late").await.problem(404, "not_found");
    cluster.assert_replicas_agree().await;
}

#[tokio::test]
async fn removing_a_member_ends_all_that_is_under_way_on_another_node() {
    let cluster = Cluster::of(3).await;
    let ann = User::add(&cluster[0], "ann").await.in_new_namespace("team").await;
    let bob = User { home: ann.home.clone(), ..User::add(&cluster[0], "bob").await };
    let large = ann.put("large", vec![0; LARGE]).await.ok();
    ann.invite("bob", "editor").await;
    bob.accept(&ann.home).await;
    let link = bob.through(&cluster[1]).link("large", json!({})).await;
    let InUse { user: bob, url, download, mut upload, polls } =
        InUse::on(&cluster[1], &bob, &large).await;

    ann.api.delete(&ann.route("members/bob")).await.ok();
    let [one, many] = <[_; 2]>::try_from(polls).ok().unwrap();
    one.await.unwrap().problem(404, "not_found");
    assert_eq!(many.await.unwrap().ok()["namespaceIds"], json!([ann.home]));
    upload.send(b"only the beginning").await;
    assert_eq!(upload.status().await, 404);
    assert!(download.rest().await < LARGE / 2);
    bob.api.with_token(None).get(&url).await.problem(404, "not_found");
    link.get().await.problem(404, "not_found");
}

/// It cannot know what has been revoked, so it must stop serving every token.
#[tokio::test]
async fn a_node_that_is_cut_off_serves_nothing_once_the_bound_has_passed() {
    let mut cluster = Cluster::of(3).await;
    let ann = User::add(&cluster[0], "ann").await;
    let large = ann.put("large", vec![0; LARGE]).await.ok();
    let alone = cluster.leader().await;
    let in_use = InUse::on(&cluster[alone], &ann, &large).await;
    for other in [1, 2] {
        cluster[(alone + other) % 3].process().signal(Signal::STOP);
    }
    tokio::time::sleep(BOUND).await;
    in_use.assert_ended(503).await;
}
