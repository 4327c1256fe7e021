//! A real OpenSearch. It is slow to start, so one serves every case, and `make opensearch` runs them.

use serde_json::json;

use super::{Home, NOTHING, finding, list, upkeep};
use crate::harness::{
    Api, Fault, OpenSearch, Port, Proxy, Reply, Server, ServerBuilder, wait_until,
};

#[tokio::test]
#[ignore = "make opensearch"]
async fn all_cases() {
    let limit = ["http.max_content_length=1mb"];
    let engine = OpenSearch::start_with(&std::env::temp_dir(), "512m", &limit).await;
    let settings = || Server::builder().env("TIDEMARK_SEARCH_URL", &engine.url());
    tokio::join!(
        Box::pin(finding::by_name_content_and_filters(settings())),
        Box::pin(finding::pages_cover_every_hit_once(settings())),
        Box::pin(finding::hits_are_the_callers_and_as_they_are_now(settings())),
        Box::pin(upkeep::doubles_and_late_records_change_nothing(settings())),
        Box::pin(upkeep::another_setting_rebuilds_by_itself(settings())),
        Box::pin(upkeep::a_consumer_whose_events_are_gone_loads_again(settings())),
        Box::pin(upkeep::a_dead_letter_is_listed_and_replayed(settings())),
        Box::pin(crashes_on_each_side_of_the_checkpoint(&engine)),
        Box::pin(refused_items_are_retried_and_strays_are_found(&engine, settings())),
    );
    tokio::join!(
        Box::pin(finding::the_engine_agrees_with_the_definition(settings())),
        Box::pin(finding::a_document_is_read_once_its_name_is_right(settings())),
        Box::pin(finding::documents_that_inflate_are_all_found(settings())),
        Box::pin(upkeep::no_large_file_is_skipped_between_steps(settings())),
        Box::pin(a_document_that_is_too_large_is_a_dead_letter(settings())),
        Box::pin(an_index_of_another_schema_answers_until_it_is_replaced(&engine, settings())),
    );
    Box::pin(upkeep::a_rebuild_goes_on_after_a_crash(settings())).await;
    Box::pin(upkeep::a_rebuild_runs_beside_writes_and_searches(settings())).await;
    Box::pin(upkeep::crashes_lose_nothing(settings())).await;
    Box::pin(upkeep::any_node_answers_through_a_failover(settings())).await;
}

/// A round is two bulk requests: the documents, and then the checkpoint.
async fn crashes_on_each_side_of_the_checkpoint(engine: &OpenSearch) {
    let proxy = Proxy::to(engine.address()).await;
    let mut server = Server::builder().env("TIDEMARK_SEARCH_URL", proxy.url()).start().await;
    let home = Home::of(&server).await;
    home.put("file.txt", "first").await;
    for (skip, fault, word) in [
        (0, Fault::HoldRequest(0), "unsent"),
        (0, Fault::HoldReply(0), "written"),
        (1, Fault::HoldRequest(0), "unsaved"),
        (1, Fault::HoldReply(0), "saved"),
    ] {
        home.assert_reconciles().await;
        let mut trap = proxy.inject_after(skip, "POST /_bulk", fault);
        home.put("file.txt", word).await;
        trap.sprung().await;
        server.kill();
        drop(trap);
        server.restart().await;
        home.assert_reconciles().await;
        assert_eq!(home.found(word).await, ["file.txt"]);
    }
}

async fn refused_items_are_retried_and_strays_are_found(
    engine: &OpenSearch,
    settings: ServerBuilder,
) {
    let (server, direct) = (settings.start().await, Api::new(&engine.url(), None));
    let home = Home::of(&server).await;
    home.put("one.txt", "walrus").await;
    home.assert_reconciles().await;
    let index = format!("/tidemark-*-{}", home.settled_index().await);
    let block = async |is_on: bool| {
        let request = direct.request(reqwest::Method::PUT, &format!("{index}/_settings"));
        Reply::to(request.json(&json!({"index.blocks.write": is_on}))).await.ok();
    };

    // The bulk reply is a success, and each of its items a failure.
    block(true).await;
    home.put("two.txt", "narwhal").await;
    let status = home.status_when("a failure", |it| it["consumers"][0]["error"].is_string()).await;
    assert_eq!(status["consumers"][0]["lagEvents"], 1);
    assert_eq!(home.found("narwhal").await, NOTHING);
    block(false).await;
    home.assert_reconciles().await;
    assert_eq!(home.found("narwhal").await, ["two.txt"]);

    let lose = json!({"query": {"term": {"id": 1}}});
    direct.post(&format!("{index}/_delete_by_query?refresh=true"), lose).await.ok();
    let report = home.reconcile(true).await;
    assert_eq!(
        Vec::from_iter(list(&report["mismatches"]).iter().map(|it| &it["difference"])),
        ["missing"]
    );
    home.assert_reconciles().await;
    assert_eq!(home.found("walrus").await, ["one.txt"]);
}

async fn a_document_that_is_too_large_is_a_dead_letter(settings: ServerBuilder) {
    let server = settings.start().await;
    let home = Home::of(&server).await;
    let file = home.put("long.txt", "walrus ".repeat(200_000)).await["fileId"].clone();
    home.put("short.txt", "walrus").await;
    home.assert_reconciles().await;
    assert_eq!(home.found("walrus").await, ["short.txt"]);
    assert_eq!(home.found("long").await, ["long.txt"]);
    assert_eq!(home.api.get("/v1/admin/index").await.ok()["deadLetters"][0]["fileId"], file);
}

async fn an_index_of_another_schema_answers_until_it_is_replaced(
    engine: &OpenSearch,
    settings: ServerBuilder,
) {
    let (mut server, direct) = (settings.start().await, Api::new(&engine.url(), None));
    let home = Home::of(&server).await;
    home.put("old.txt", "walrus").await;
    home.assert_reconciles().await;
    let name = home.settled_index().await;
    server.terminate().await;

    let about = direct.get(&format!("/tidemark-*-{name}/_alias")).await.ok();
    let index = about.as_object().unwrap().keys().next().unwrap();
    let live = index.strip_suffix(&format!("-{name}")).unwrap();
    let older = index.replacen("-v1-", "-v0-", 1);
    let block = direct.request(reqwest::Method::PUT, &format!("/{index}/_settings"));
    Reply::to(block.json(&json!({"index.blocks.write": true}))).await.ok();
    let aliases = json!({"aliases": {live: {}, format!("{older}-write"): {}}});
    direct.post(&format!("/{index}/_clone/{older}"), aliases).await.ok();
    direct.delete(&format!("/{index}")).await.ok();

    server.restart().await;
    home.put("new.txt", "narwhal").await;
    wait_until("the index to open", async || home.ask("walrus", &[]).await.status == 200).await;
    wait_until("the new index to answer", async || {
        assert_eq!(home.found("walrus").await, ["old.txt"]);
        home.found("narwhal").await == ["new.txt"]
    })
    .await;
    assert!(home.settled_index().await.starts_with("v1-"));
    assert_eq!(home.assert_reconciles().await, 2);
}

#[tokio::test]
async fn a_server_that_is_away_is_named_as_the_cause() {
    let port = Port::any();
    let url = format!("http://user:secret@{}", port.address());
    let server = Server::builder().env("TIDEMARK_SEARCH_URL", &url).start().await;
    let home = Home::of(&server).await;
    let status = home.status_when("a failure", |it| it["consumers"][0]["error"].is_string()).await;
    let problem = home.ask("walrus", &[]).await.problem(503, "unavailable");
    for shown in [status.to_string(), problem.to_string()] {
        assert!(shown.contains("the search server failed") && !shown.contains("secret"), "{shown}");
    }
}
