//! Read-only links, where they meet shared folders.

use super::*;

impl Person {
    async fn link(&self, path: &str) -> String {
        self.ok(&format!("link add {path}")).await.trim().to_owned()
    }

    /// With no token.
    async fn visit(&self, url: &str) -> Reply {
        self.api.with_token(None).get(url).await
    }
}

fn below(url: &str, rest: &str) -> String {
    format!("{}/{rest}", url.replace("/s/", "/v1/public/"))
}

#[tokio::test]
async fn links_go_along_into_a_shared_folder_but_do_not_cross_its_mount() {
    let server = Server::start().await;
    let (ann, bob) = (Person::new(&server, "ann").await, Person::new(&server, "bob").await);
    ann.put("work/a", "kept").await;
    ann.put("work/team/sub/b", "beta").await;
    let (outer, team) = (ann.link("work").await, ann.link("work/team").await);
    let file = ann.link("work/team/sub/b").await;
    let namespace = ann.share("work/team", &bob, "").await;
    bob.put("team/sub/b", "edited").await;

    let listed = ann.json(&format!("link list --namespace {namespace}")).await;
    assert_eq!(each(&listed["links"], "path"), ["", "sub/b"]);
    let own = ann.ok("link list").await;
    assert!(own.contains(" /work/team ") && own.contains(" /work/team/sub/b "), "{own}");
    assert_eq!(ann.visit(&file).await.text(), "edited");
    assert_eq!(ann.visit(&below(&team, "content/sub/b")).await.text(), "edited");
    assert_eq!(ann.visit(&below(&team, "entries")).await.ok()["name"], "team");

    let listing = ann.visit(&below(&outer, "entries?limit=1")).await.ok();
    assert_eq!(
        (each(&listing["children"], "name"), &listing["nextPage"]),
        (vec!["a"], &Value::Null)
    );
    for rest in ["entries/team", "content/team", "content/team/sub/b"] {
        ann.visit(&below(&outer, rest)).await.problem(404, "not_found");
    }
    let zip = ann.visit(&outer).await.text();
    assert!(zip.contains("kept") && !zip.contains("team"));

    assert!(ann.run("get work --zip").await.stderr.contains("work/team is a shared folder"));
    bob.ok("get team --zip").await;
    assert!(String::from_utf8_lossy(&bob.device.read("team.zip")).contains("edited"));
}

#[tokio::test]
async fn a_members_link_lasts_as_long_as_their_access_and_the_owners_leave() {
    let team = Team::new(" --viewer").await;
    let Team { ann, bob, .. } = &team;
    let (bobs, anns) = (bob.link("team/a").await, ann.link("team").await);
    assert_eq!(bob.visit(&bobs).await.text(), "alpha");
    bob.ok("rm team").await;
    assert!(bob.ok("link list").await.contains(&format!(" {}:/a ", team.namespace)));
    bob.api.get(&team.route("links")).await.problem(403, "forbidden");
    let links = ann.api.get(&team.route("links")).await.ok()["links"].take();
    assert_eq!((each(&links, "maker"), &links[0]["url"]), (vec!["bob", "ann"], &Value::Null));
    let [of_bob, of_ann] = [0, 1].map(|at| format!("/v1/links/{}", text(&links[at]["linkId"])));
    bob.api.delete(&of_ann).await.problem(404, "not_found");

    ann.ok("share remove team bob").await;
    bob.visit(&bobs).await.problem(404, "not_found");
    let dormant = bob.json("link list").await["links"][0].take();
    assert_eq!((text(&dormant["state"]), &dormant["path"]), ("dormant", &Value::Null));
    ann.share("team", bob, "").await;
    assert_eq!(bob.visit(&bobs).await.status, 200);

    ann.api.delete(&of_bob).await.ok();
    bob.visit(&bobs).await.problem(404, "not_found");
    assert_eq!(bob.visit(&anns).await.status, 200);
}

#[tokio::test]
async fn a_link_follows_a_move_only_to_where_its_maker_can_read() {
    let Team { server: _server, ann, bob, .. } = Team::new("").await;
    let (anns, bobs) = (ann.link("team/a").await, bob.link("team/a").await);
    ann.ok("mv team/a private").await;
    assert_eq!(ann.visit(&anns).await.text(), "alpha");
    bob.visit(&bobs).await.problem(404, "not_found");
    assert!(!bob.ok("link list").await.contains("private"));
}
