//! The default engine.

use std::fs;

use serde_json::json;
use tantivy::directory::TerminatingWrite;
use tantivy::{Directory, Index, TantivyDocument, Term};

use super::{Home, NOTHING, finding, upkeep};
use crate::harness::Server;

macro_rules! by_default {
    ($($module:ident::$name:ident,)*) => {$(
        #[tokio::test]
        async fn $name() {
            $module::$name(Server::builder()).await;
        }
    )*};
}

by_default! {
    finding::by_name_content_and_filters,
    finding::pages_cover_every_hit_once,
    finding::hits_are_the_callers_and_as_they_are_now,
    finding::the_engine_agrees_with_the_definition,
    finding::a_document_is_read_once_its_name_is_right,
    finding::documents_that_inflate_are_all_found,
    upkeep::a_rebuild_goes_on_after_a_crash,
    upkeep::no_large_file_is_skipped_between_steps,
    upkeep::a_rebuild_runs_beside_writes_and_searches,
    upkeep::doubles_and_late_records_change_nothing,
    upkeep::crashes_lose_nothing,
    upkeep::another_setting_rebuilds_by_itself,
    upkeep::a_consumer_whose_events_are_gone_loads_again,
    upkeep::a_dead_letter_is_listed_and_replayed,
    upkeep::any_node_answers_through_a_failover,
}

/// A stopped server with one file, and the name of its index.
async fn indexed() -> (Server, Home, String) {
    let mut server = Server::start().await;
    let home = Home::of(&server).await;
    home.put("file.txt", "walrus").await;
    home.assert_reconciles().await;
    let name = home.settled_index().await;
    server.terminate().await;
    (server, home, name)
}

#[tokio::test]
async fn reconcile_finds_and_repairs_a_lost_document() {
    let (mut server, home, name) = indexed().await;
    let index = Index::open_in_dir(server.data_dir().join("index").join(name)).unwrap();
    let mut writer = index.writer::<TantivyDocument>(15_000_000).unwrap();
    writer.delete_term(Term::from_field_u64(index.schema().get_field("id").unwrap(), 1));
    writer.commit().unwrap();
    drop(writer);
    server.restart().await;

    assert_eq!(home.reconcile(false).await["mismatches"][0]["difference"], "missing");
    assert_eq!(home.found("walrus").await, NOTHING);
    server.device().run(&["admin", "index", "reconcile"]).await.failed_with("--repair");
    server.device().ok(&["admin", "index", "reconcile", "--repair"]).await;
    assert_eq!(home.found("walrus").await, ["file.txt"]);
    home.assert_reconciles().await;
}

#[tokio::test]
async fn the_files_of_a_commit_that_was_cut_short_block_nothing() {
    let (mut server, home, name) = indexed().await;
    let index = Index::open_in_dir(server.data_dir().join("index").join(name)).unwrap();
    let meta = index.load_metas().unwrap();
    for segment in &meta.segments {
        for stamp in meta.opstamp + 1..meta.opstamp + 20 {
            let deletes = format!("{}.{stamp}.del", segment.id().uuid_string());
            index.directory().open_write(deletes.as_ref()).unwrap().terminate().unwrap();
        }
    }
    server.restart().await;
    home.put("file.txt", "narwhal").await;
    home.assert_reconciles().await;
    assert_eq!(home.found("narwhal").await, ["file.txt"]);
}

#[tokio::test]
async fn an_index_of_another_schema_is_replaced() {
    let (mut server, home, name) = indexed().await;
    let (folder, older) = (server.data_dir().join("index"), name.replacen("v1-", "v0-", 1));
    fs::rename(folder.join(&name), folder.join(&older)).unwrap();
    fs::write(folder.join("live"), &older).unwrap();
    server.restart().await;
    home.put("new.txt", "walrus").await;
    assert!(home.settled_index().await.starts_with("v1-"));
    assert_eq!(home.assert_reconciles().await, 2);
}

#[tokio::test]
async fn a_damaged_index_is_built_again() {
    let (mut server, home, name) = indexed().await;
    fs::write(server.data_dir().join("index").join(name).join("meta.json"), "{").unwrap();
    server.restart().await;
    home.assert_reconciles().await;
    assert_eq!(home.found("walrus").await, ["file.txt"]);
}

#[tokio::test]
async fn a_transaction_shows_whole() {
    let server = Server::start().await;
    let home = Home::of(&server).await;
    for part in 0..6 {
        let mkdir = |n| json!({"op": "mkdir", "path": format!("top/{part}/{n}")});
        home.commit((0..900).map(mkdir).collect()).await;
    }
    let all = home.assert_reconciles().await;
    home.commit(json!([{"op": "delete", "path": "top"}])).await;
    home.status_when("the delete to show", |status| {
        let documents = status["generations"][0]["documents"].as_u64().unwrap();
        assert!(documents == all || documents == 0, "{documents} of {all} show");
        documents == 0
    })
    .await;
}
