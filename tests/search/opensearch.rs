//! A real OpenSearch. It is slow to start, so one serves every case, and `make opensearch` runs them.

use serde_json::json;

use super::{Home, NOTHING, finding, list, upkeep};
use crate::harness::{Api, Fault, OpenSearch, Proxy, Server, ServerBuilder};

#[tokio::test]
#[ignore = "make opensearch"]
async fn all_cases() {
    let engine = OpenSearch::start_in(&std::env::temp_dir(), "512m").await;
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
        crate::harness::Reply::to(request.json(&json!({"index.blocks.write": is_on}))).await.ok();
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
