//! What the SDK makes of a network, a proxy or a server that misbehaves.

use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use tidemark_client::{Client, Config, Error, Trouble};
use tidemark_protocol::wire::{Commit, Committed, Delete, Mkdir, NewToken, Op};
use tidemark_protocol::{Chunk, Code, Cursor, NamespaceId, Problem};

use crate::harness::{Fault, MIB, Proxy, Server, noise};

struct Scene {
    server: Server,
    proxy: Proxy,
    home: NamespaceId,
}

impl Scene {
    async fn new() -> Self {
        let server = Server::start().await;
        Self { proxy: Proxy::to(server.address()).await, home: server.home().await, server }
    }

    fn config(&self) -> Config {
        self.server.config(&[self.proxy.url()])
    }

    fn client(&self) -> Client {
        Client::new(self.config()).unwrap()
    }

    /// Makes a folder and deletes it. Each time that it takes effect, the seq grows by two.
    async fn commit(&self, client: &Client) -> Result<Committed, Error> {
        let mkdir = Mkdir { parent_id: None, path: "a".to_owned() };
        let delete = Delete { path: Some("a".to_owned()), ..Delete::default() };
        let ops = vec![Op::Mkdir(mkdir), Op::Delete(delete)];
        client.commit(self.home, Commit { ops, ..Commit::default() }).await
    }
}

fn problem(code: Code, headers: &str) -> Fault {
    let body = serde_json::to_string(&Problem::new(code, "injected")).unwrap();
    Fault::answer(&format!("{} Injected{headers}", code.status()), &body)
}

/// Ways for a commit to get no answer, none of which says whether it was done.
fn non_answers() -> Vec<Fault> {
    vec![
        Fault::CutRequest(0),
        Fault::CutReply(0),
        Fault::CutReply(300),
        Fault::answer("502 Bad Gateway", "<html>Bad gateway</html>"),
        Fault::answer("404 Not Found", r#"{"message": "no such route"}"#),
        Fault::answer("200 OK", "<html>Sign in to this network</html>"),
        problem(Code::OutcomeUnknown, ""),
    ]
}

#[tokio::test]
async fn a_commit_takes_effect_once_whatever_happens_to_an_attempt() {
    let scene = Scene::new().await;
    for (round, fault) in (1..).zip(non_answers()) {
        let mut trap = scene.proxy.inject("POST /commit", fault.clone());
        let committed = scene.commit(&scene.client()).await.unwrap();
        trap.sprung().await;
        assert_eq!(committed.cursor.seq.0, 2 * round, "{fault:?}");
    }
}

#[tokio::test]
async fn an_error_tells_not_done_from_unknown() {
    let mut scene = Scene::new().await;
    let hasty = |urls: &[&str]| {
        Client::new(Config { patience: Duration::ZERO, ..scene.server.config(urls) }).unwrap()
    };
    let (proxied, direct) = (hasty(&[scene.proxy.url()]), hasty(&[scene.server.url()]));
    let both = hasty(&[scene.proxy.url(), scene.server.url()]);
    for fault in non_answers() {
        scene.proxy.inject("POST /commit", fault);
        let error = scene.commit(&proxied).await.unwrap_err();
        assert!(error.is_retryable() && error.is_outcome_unknown(), "{error}");
        assert!(matches!(error.code(), None | Some(Code::OutcomeUnknown)), "{error}");
    }
    scene.proxy.inject("POST /commit", problem(Code::Overloaded, ""));
    let error = scene.commit(&proxied).await.unwrap_err();
    assert!(error.is_retryable() && !error.is_outcome_unknown(), "{error}");

    scene.server.kill();
    let error = scene.commit(&direct).await.unwrap_err();
    assert!(error.is_retryable() && !error.is_outcome_unknown(), "{error}");
    // The proxy takes the request and breaks off. That the next URL is down does not undo that.
    assert!(scene.commit(&both).await.unwrap_err().is_outcome_unknown());
}

#[tokio::test]
async fn a_client_moves_on_after_a_cut_a_stall_or_a_503_and_stays_there() {
    let scene = Scene::new().await;
    let second = Proxy::to(scene.server.address()).await;
    for fault in [Fault::CutReply(0), Fault::HoldReply(0), problem(Code::Unavailable, "")] {
        let config = scene.server.config(&[scene.proxy.url(), second.url()]);
        let client =
            Client::new(Config { stall_timeout: Duration::from_secs(2), ..config }).unwrap();
        scene.proxy.reset();
        let _held = scene.proxy.inject("GET /me", fault);
        client.me().await.unwrap();
        client.me().await.unwrap();
        assert_eq!(scene.proxy.exchanges("GET /me").len(), 1);
        assert_eq!(client.url().to_string(), second.url());
    }
}

#[tokio::test]
async fn a_long_poll_is_not_a_stall_but_a_silent_body_is() {
    let scene = Scene::new().await;
    let stall_timeout = Duration::from_secs(2);
    let client = Client::new(Config { stall_timeout, patience: Duration::ZERO, ..scene.config() });
    let client = client.unwrap();
    let _held = scene.proxy.inject("POST /download", Fault::HoldReply(1000));
    let content = Bytes::from(noise(1, MIB));
    let chunk = Chunk::of(&content);
    scene.server.client().upload_chunks(scene.home, vec![(chunk, content)]).await.unwrap();
    let (polled, fetched) = tokio::join!(
        client.changes(Cursor::start(scene.home), None, Duration::from_secs(3)),
        client.download_chunks(scene.home, vec![chunk]).try_collect::<Vec<_>>(),
    );
    assert_eq!(polled.unwrap().changes, []);
    assert!(matches!(fetched, Err(Error::Transport { trouble: Trouble::Stalled, .. })));
}

#[tokio::test]
async fn a_server_that_asks_for_more_than_the_patience_is_not_asked_again() {
    let scene = Scene::new().await;
    scene.proxy.inject("GET /me", problem(Code::Overloaded, "\r\nretry-after: 3600"));
    let error = scene.client().me().await.unwrap_err();
    assert_eq!(error.retry_after(), Some(Duration::from_secs(3600)));
    assert_eq!(scene.proxy.exchanges("GET /me").len(), 1);
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let scene = Scene::new().await;
    let elsewhere = Proxy::to(scene.server.address()).await;
    let head = format!("307 Temporary Redirect\r\nlocation: {}/v1/me", elsewhere.url());
    scene.proxy.inject("GET /me", Fault::answer(&head, ""));
    let client = Client::new(Config { patience: Duration::ZERO, ..scene.config() }).unwrap();
    assert!(client.me().await.unwrap_err().to_string().contains(elsewhere.url()));
    assert!(elsewhere.exchanges("GET").is_empty());
}

#[tokio::test]
async fn a_token_whose_reply_was_lost_is_not_made_twice() {
    let scene = Scene::new().await;
    let client = scene.client();
    scene.proxy.inject("POST /tokens", Fault::CutReply(0));
    let new = NewToken { device: "laptop".to_owned(), ..Default::default() };
    assert!(client.create_token("admin", &new).await.unwrap_err().is_outcome_unknown());
    let tokens = client.tokens("admin").await.unwrap();
    assert_eq!(tokens.iter().filter(|token| token.device == "laptop").count(), 1);
}

#[tokio::test]
async fn a_download_that_is_cut_or_damaged_goes_on_from_the_chunk_that_was_hit() {
    let scene = Scene::new().await;
    let contents = (0..8).map(|seed| Bytes::from(noise(seed, MIB)));
    let pairs: Vec<_> = contents.map(|content| (Chunk::of(&content), content)).collect();
    scene.server.client().upload_chunks(scene.home, pairs.clone()).await.unwrap();
    scene.proxy.inject("POST /download", Fault::DamageReply(5 * MIB / 2));
    scene.proxy.inject("POST /download", Fault::CutReply(7 * MIB / 2));

    let chunks = pairs.iter().map(|(chunk, _)| *chunk).collect();
    let back = scene.client().download_chunks(scene.home, chunks).try_collect::<Vec<_>>().await;
    assert!(back.unwrap() == pairs);
    let exchanges = scene.proxy.exchanges("POST /download");
    assert_eq!((exchanges.len(), exchanges[2].reply_bytes / MIB), (3, 3));
}
