//! Beginning and ending a pair.

use serde_json::json;
use tempfile::TempDir;

use super::{Drive, Regions, invite, level, status_where};
use crate::harness::{Garage, Minio, Server};

#[tokio::test]
async fn a_witness_must_honour_create_only_puts() {
    let (east, garage, minio) = tokio::join!(Server::start(), Garage::start(), Minio::start());
    let with = |env: &[(&str, String)]| {
        env.iter().fold(east.device(), |it, (name, value)| it.env(name, value))
    };
    let refused =
        with(&garage.env()).run(&["region", "invite", "--witness", &garage.store_url()]).await;
    refused.failed_with("lets a create-only put overwrite");
    assert_eq!(east.device().json(&["region", "status"]).await["paired"], false);
    east.device().run(&["region", "promote"]).await.failed_with("no second region");

    let ticket =
        with(&minio.env()).ok(&["region", "invite", "--witness", &minio.store_url()]).await;
    let west = Server::builder().flag("--pair", ticket.trim()).token(east.token()).start().await;
    let status = level(&west).await;
    assert_eq!(
        (&status["name"], &status["witness"]["reachable"]),
        (&json!("second"), &json!(true))
    );
    let secret = &minio.env()[1].1;
    for text in [east.log(), west.log(), status.to_string()] {
        assert!(!text.contains(secret) && !text.contains(ticket.trim()));
    }
}

#[tokio::test]
async fn a_ticket_admits_one_empty_region_that_sees_the_witness() {
    let (east, mut used, witness) =
        (Server::start().await, Server::start().await, TempDir::new().unwrap());
    let ticket = invite(&east, &witness, "west").await;
    let refusal = async |ticket: &str| {
        Server::builder().flag("--pair", ticket).stopped().launch().wait().await
    };
    refusal(&ticket[..40]).await.failed_with("the whole of a ticket");
    used.terminate().await.ok();
    used.set_env("TIDEMARK_PAIR", &ticket);
    used.launch().wait().await.failed_with("accounts of its own");
    let [here, away] = ["bucket", "away"].map(|name| witness.path().join(name));
    std::fs::rename(&here, &away).unwrap();
    refusal(&ticket).await.failed_with("the same witness");
    std::fs::remove_dir_all(&here).unwrap();
    std::fs::rename(&away, &here).unwrap();

    let mut west = Server::builder().flag("--pair", &ticket).token(east.token()).start().await;
    level(&west).await;
    refusal(&ticket).await.failed_with("expired or been used");
    east.device()
        .run(&["region", "invite", "--witness", "file:///nowhere"])
        .await
        .failed_with("has a pair");
    west.kill();
    west.restart().await;
    level(&west).await;
}

#[tokio::test]
async fn a_lost_region_is_fenced_for_good_and_replaced() {
    let mut regions = Regions::start().await;
    let drive = Drive::of_admin(&regions.east).await;
    drive.put("file", "first").await;
    regions.level().await;
    regions.west.device().run(&["region", "unpair"]).await.failed_with("is home to something");
    regions.west.kill();
    regions.east.device().ok(&["region", "unpair"]).await;
    drive.put("file", "alone").await;

    regions.west.restart().await;
    regions.west.device().run(&["region", "promote"]).await.failed_with("ended the pairing");
    status_where(&regions.west, "it to know", |it| {
        it["errors"].to_string().contains("shut it down")
    })
    .await;
    let regions = Regions::around(regions.east, Server::builder()).await;
    assert_eq!(drive.at(&regions.west).read("file").await, "alone");
    regions.assert_alike(&drive).await;
}

#[tokio::test]
async fn a_backup_of_a_standby_restores_as_a_cluster_of_its_own() {
    let regions = Regions::start().await;
    let drive = Drive::of_admin(&regions.east).await;
    drive.put("file", "saved").await;
    regions.level().await;
    let device = regions.west.device().env("TIDEMARK_BACKUP_PASSPHRASE", "slack water at noon");
    let (vault, mut restored) =
        (device.path("vault").display().to_string(), Server::builder().stopped());
    device.ok(&["admin", "backup", &vault]).await;
    device
        .ok(&["admin", "restore", &vault, "--data", &restored.data_dir().display().to_string()])
        .await;
    restored.restart().await;
    assert_eq!(restored.device().json(&["region", "status"]).await["paired"], false);
    drive.at(&restored).put("more", "x").await;
    assert_eq!(drive.at(&restored).get("content/file").await.text(), "saved");
}

#[tokio::test]
async fn a_region_that_was_recovered_from_a_copy_answers_nothing_until_one_is_promoted() {
    let mut regions = Regions::start().await;
    let drive = Drive::of_admin(&regions.east).await;
    regions.east.terminate().await.ok();
    let data = regions.east.data_dir().display().to_string();
    regions.east.device().ok(&["cluster", "recover", "--data", &data]).await;
    regions.east.restart().await;
    drive.try_put("file", "x").await.problem(503, "unavailable");
    assert_eq!(regions.east.device().json(&["region", "promote"]).await["promoted"], true);
    drive.put("file", "x").await;
    regions.assert_alike(&drive).await;
}
