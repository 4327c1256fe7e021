//! Crosses every route in the OpenAPI document with every kind of caller. The rows are in `routes`.

use std::collections::BTreeSet;

use tidemark_protocol::{Chunk, Hash};

use super::routes::ROWS;
use super::*;

const CONTENT: &str = "the owner's secret";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Nothing,
    /// Any that works.
    Token,
    /// A token that may write, and is not held to a namespace.
    WholeAccount,
    /// A token with no bounds, of any account.
    Unbounded,
    /// The same, of the owner's account.
    OwnAccount,
    /// The same, or of a member's account.
    Membership,
    /// In the owner's shared namespace, as is the next.
    Read,
    Write,
    /// To read there, with a token that has no bounds.
    ReadUnbounded,
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Who {
    /// No token, or one that does not work, and why.
    Nobody(&'static str),
    Owner,
    /// This and the next three are tokens of the owner's.
    Expiring,
    ReadOnly,
    HeldHere,
    HeldElsewhere,
    Editor,
    Viewer,
    /// As an editor, and has not accepted.
    Invited,
    /// Was an editor.
    Removed,
    Stranger,
    Admin,
    ExpiringAdmin,
}

/// The status of the refusal, or None for a caller who is let in.
fn refusal(need: Need, who: Who) -> Option<u16> {
    use Who::*;
    match (need, who) {
        (Need::Nothing, _) => None,
        (_, Nobody(_)) => Some(401),
        (Need::Token, _) => None,
        (Need::WholeAccount, ReadOnly | HeldHere | HeldElsewhere) => Some(403),
        (Need::WholeAccount, _) => None,
        (
            Need::Unbounded | Need::OwnAccount | Need::Membership,
            Expiring | ReadOnly | HeldHere | HeldElsewhere | ExpiringAdmin,
        ) => Some(403),
        (Need::Unbounded, _) | (Need::OwnAccount, Owner) => None,
        (Need::Membership, Owner | Editor | Viewer | Invited) => None,
        (Need::OwnAccount | Need::Membership, _) => Some(404),
        (Need::Read | Need::Write, Owner | Expiring | HeldHere | Editor) => None,
        (Need::Read, ReadOnly | Viewer) => None,
        (Need::Write, ReadOnly | Viewer) => Some(403),
        (Need::Read | Need::Write, _) => Some(404),
        (Need::ReadUnbounded, Owner | Editor | Viewer) => None,
        (Need::ReadUnbounded, Expiring | ReadOnly | HeldHere) => Some(403),
        (Need::ReadUnbounded, _) => Some(404),
        (Need::Admin, Admin) => None,
        (Need::Admin, _) => Some(403),
    }
}

/// In its target and its body, the words that [`World::fill`] knows stand for things that exist.
#[derive(Clone, Copy)]
pub(super) struct Row {
    route: &'static str,
    need: Need,
    target: Option<&'static str>,
    body: &'static str,
    gives: Option<u16>,
    refuses: (&'static [Who], u16),
}

pub(super) const fn row(route: &'static str, need: Need) -> Row {
    Row { route, need, target: None, body: "", gives: None, refuses: (&[], 0) }
}

impl Row {
    /// Where the route's own path will not do.
    pub(super) const fn at(self, target: &'static str) -> Self {
        Self { target: Some(target), ..self }
    }

    pub(super) const fn body(self, body: &'static str) -> Self {
        Self { body, ..self }
    }

    /// For a caller who is let in. By default that is a success, 400, 409 or 410.
    pub(super) const fn gives(self, status: u16) -> Self {
        Self { gives: Some(status), ..self }
    }

    /// For what is the owner's alone, though a member can see the namespace.
    pub(super) const fn refuses(self, members: &'static [Who], status: u16) -> Self {
        Self { refuses: (members, status), ..self }
    }
}

struct World {
    server: Server,
    /// Its `home` is the shared namespace.
    owner: User,
    members: Vec<(Who, User)>,
    file: Value,
}

impl World {
    async fn new() -> Self {
        // As it is on the internet, where even the metrics need a token.
        let server = Server::builder().env("TIDEMARK_TLS", "proxy").start().await;
        let owner = User::add(&server, "owner").await.in_new_namespace("team").await;
        User::add(&server, "subject").await;
        let mut members = Vec::new();
        for who in [Who::Editor, Who::Viewer, Who::Invited, Who::Removed] {
            members.push((who, User::add(&server, &format!("{who:?}")).await));
        }
        let file = owner.put("file", CONTENT).await.ok();
        owner.put("photo.jpg", "no picture").await.ok();
        owner.api.get(&owner.route("photos/deltas?wait=60")).await.ok();
        Self { file, server, owner, members }
    }

    /// Gives each member their standing, whatever they have accepted or left since.
    async fn seat_members(&self) {
        let owner = &self.owner;
        for (who, member) in &self.members {
            let name = format!("{who:?}");
            let route = owner.route(&format!("members/{name}"));
            owner.api.delete(&route).await;
            owner.invite(&name, if *who == Who::Viewer { "viewer" } else { "editor" }).await;
            if *who != Who::Invited {
                member.accept(&owner.home).await;
            }
            if *who == Who::Removed {
                owner.api.delete(&route).await.ok();
            }
        }
    }

    async fn callers(&self) -> Vec<(Who, Api)> {
        let Self { server, owner, .. } = self;
        let (admin, api) = (User::of(server, server.token()).await, server.api());
        let elsewhere = owner.api.post("/v1/namespaces", json!({"name": "else"})).await.ok();
        let forged = format!("{}{}", &owner.token[..19], "0".repeat(64));
        let expired = owner.bounded(json!({"expiresIn": 1})).await;
        let revoked = owner.bounded(json!({})).await;
        api.delete(&format!("/v1/admin/tokens/{}", revoked.token_id)).await.ok();
        let disabled = User::made(server, json!({"name": "disabled", "role": "admin"})).await;
        api.post("/v1/admin/users/disabled/disable", json!({})).await.ok();
        let deleted = User::made(server, json!({"name": "deleted", "role": "admin"})).await;
        api.delete("/v1/admin/users/deleted").await.ok();
        wait_until("a token to expire", async || !expired.works().await).await;
        let held = |namespace: &str| owner.bounded(json!({"namespaceId": namespace}));
        self.seat_members().await;
        let mut callers = vec![
            (Who::Nobody("anonymous"), api.with_token(None)),
            (Who::Nobody("forged"), api.with_token(Some(&forged))),
            (Who::Nobody("expired"), expired.api),
            (Who::Nobody("revoked"), revoked.api),
            (Who::Nobody("disabled"), disabled.api),
            (Who::Nobody("deleted"), deleted.api),
            (Who::Owner, owner.api.clone()),
            (Who::Expiring, owner.bounded(json!({"expiresIn": 3600})).await.api),
            (Who::ReadOnly, owner.bounded(json!({"readOnly": true})).await.api),
            (Who::HeldHere, held(&owner.home).await.api),
            (Who::HeldElsewhere, held(text(&elsewhere["namespaceId"])).await.api),
            (Who::Stranger, User::add(server, "stranger").await.api),
            (Who::ExpiringAdmin, admin.bounded(json!({"expiresIn": 3600})).await.api),
            (Who::Admin, api),
        ];
        callers.extend(self.members.iter().map(|(who, member)| (*who, member.api.clone())));
        callers
    }

    /// What a request may use up is made afresh each time.
    async fn fill(&self, template: &str) -> String {
        let (owner, new) = (&self.owner, format!("n{}", rand::random::<u64>()));
        let session = async |content: &str| {
            let chunks = [Chunk::of(content.as_bytes())];
            let new = json!({"path": new, "size": content.len(), "chunks": chunks});
            owner.api.post(&owner.route("upload-sessions"), new).await.ok()
        };
        let mut filled = template.to_owned();
        for word in template.split(['/', '"', '=', '&']).filter(|it| it.starts_with(['$', '{'])) {
            let value: Value = match word {
                "{ns}" => owner.home.clone().into(),
                "{path}" => "file".into(),
                "{fileId}" => self.file["fileId"].clone(),
                "{name}" => "subject".into(),
                "$new" => new.clone().into(),
                "$cursor" => self.file["cursor"].clone(),
                "$content" => CONTENT.into(),
                "$hash" => json!(Hash::of(CONTENT.as_bytes())),
                "$token" => owner.bounded(json!({})).await.token_id.into(),
                "$link" => owner.link("file", json!({})).await.id.into(),
                "{secret}" => owner.link("", json!({})).await.secret().into(),
                "$session" => session(CONTENT).await["uploadSessionId"].take(),
                "$upload" => session(&new).await["signedUrls"][0].take(),
                "$download" => owner.signed_url(&self.file).await.into(),
                "$snapshot" => {
                    owner.api.get(&owner.route("snapshot")).await.ok()["snapshotId"].take()
                }
                "$timeline" => {
                    owner.api.get(&owner.route("photos/snapshot")).await.ok()["snapshotId"].take()
                }
                "{albumId}" => {
                    let album = json!({"name": format!("album {new}")});
                    owner.api.post(&owner.route("albums"), album).await.ok()["albumId"].take()
                }
                _ => continue,
            };
            filled = filled.replace(word, &text(&value).replace("https://", "http://"));
        }
        filled
    }

    async fn check(&self, row: Row, who: Who, api: &Api) -> Result<(), String> {
        let (method, path) = row.route.split_once(' ').unwrap();
        let (target, body) =
            (self.fill(row.target.unwrap_or(path)).await, self.fill(row.body).await);
        let send = |target: &str, body: String| {
            Reply::to(api.request(method.parse().unwrap(), target).body(body))
        };
        let reply = send(&target, body.clone()).await;
        let exception = row.refuses.0.contains(&who).then_some(row.refuses.1);
        let expected = exception.or(refusal(row.need, who));
        let fits = match expected.or(row.gives) {
            Some(status) => reply.status == status,
            None => matches!(reply.status, 200..300 | 400 | 409 | 410),
        };
        if !fits {
            return Err(format!("expected {expected:?}, got {} {}", reply.status, reply.text()));
        }
        // Every id of a namespace holds these digits.
        let (real, fake) = (self.owner.home.split_once('_').unwrap().1, "0123456789abcdef");
        if expected == Some(404)
            && exception.is_none()
            && (target.contains(real) || row.need != Need::OwnAccount)
        {
            let absent = send(&target.replace(real, fake), body.replace(real, fake)).await.text();
            if absent != reply.text().replace(real, fake) {
                return Err(format!("{} differs from {absent}", reply.text()));
            }
        }
        Ok(())
    }
}

#[tokio::test]
async fn every_route_lets_in_exactly_those_whom_it_should() {
    let world = World::new().await;
    let document = world.server.api().get("/openapi.json").await.ok();
    let mut routes = BTreeSet::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        let methods = item.as_object().unwrap().keys();
        routes.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    let rows = BTreeSet::from_iter(ROWS.iter().map(|row| row.route.to_owned()));
    let unknown = routes.symmetric_difference(&rows);
    let mut wrong = Vec::from_iter(unknown.map(|route| format!("{route}: see routes.rs")));

    let callers = world.callers().await;
    for &row in ROWS {
        for (who, api) in &callers {
            let outcome = world.check(row, *who, api).await;
            wrong.extend(outcome.err().map(|why| format!("{} as {who:?}: {why}", row.route)));
        }
        if row.route.contains("/v1/shares/") {
            world.seat_members().await;
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn anothers_ids_are_of_no_use_in_ones_own_namespace() {
    let World { server, owner, file, .. } = World::new().await;
    let stranger = User::add(&server, "stranger").await;
    // The same seq, and the same era, as the owner's file.
    let own = stranger.put("file", "mine").await.ok();
    let (id, version) = (&file["fileId"], text(&file["fileVersionId"]));

    stranger.read(&format!("file?versionId={version}")).await.problem(404, "not_found");
    let manifest =
        format!("/v1/files/{}/download-manifest?versionId={version}", text(&own["fileId"]));
    stranger.api.get(&manifest).await.problem(404, "not_found");
    let hashes = json!({"hashes": [Hash::of(CONTENT.as_bytes())]});
    let chunks = stranger.api.post(&stranger.route("chunks/download"), hashes).await;
    assert!(chunks.status >= 400 && !chunks.text().contains(CONTENT));
    for op in [
        json!({"op": "delete", "fileId": id}),
        json!({"op": "move", "fileId": id, "to": "taken"}),
        json!({"op": "restore", "path": "file", "versionId": version}),
        json!({"op": "mkdir", "parentId": file["parentId"], "path": "inside"}),
    ] {
        let commit = stranger.api.post(&stranger.route("commit"), json!({"ops": [op]})).await;
        commit.problem(404, "not_found");
    }

    // Whether the namespace is quiet or not, a stranger is told at once to go and look.
    let wait = json!({"cursors": [file["cursor"]], "wait": 300});
    let ready = stranger.api.post("/v1/changes/wait", wait).await.ok();
    assert_eq!(ready["namespaceIds"], json!([owner.home]));
    let crossed =
        format!("/v1/changes?namespaceId={}&cursor={}", stranger.home, text(&file["cursor"]));
    stranger.api.get(&crossed).await.problem(400, "invalid_cursor");
}
