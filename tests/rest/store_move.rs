use std::fs;

use super::Drive;
use crate::harness::{Device, Fault, Garage, MIB, Proxy, noise, wait_until};

fn operator(drive: &Drive, garage: &Garage, endpoint: &str) -> Device {
    let device = garage
        .env()
        .iter()
        .fold(drive.server.device(), |device, (name, value)| device.env(name, value));
    device.env("AWS_ENDPOINT", endpoint)
}

#[tokio::test]
async fn a_store_moves_under_load_resumes_after_a_crash_and_stays_moved() {
    let (mut drive, garage) = tokio::join!(Drive::start(), Garage::start());
    let proxy = Proxy::to(garage.address()).await;
    let content = |n: u64| noise(n, 100_000);
    for n in 0..40 {
        drive.put(&n.to_string(), content(n)).await.ok();
    }
    let (operator, url) = (operator(&drive, &garage, proxy.url()), garage.store_url());
    let command = ["admin", "store", "move", &url];

    let mut held = proxy.inject_after(30, "PUT", Fault::HoldRequest(0));
    let mut first = operator.spawn(&command);
    held.sprung().await;
    first.kill();
    drive.server.kill();
    drop(held);
    drive.server.restart().await;

    let recorded = async |kind: &str| {
        let log = drive.api.get(&format!("/v1/admin/audit?kind={kind}")).await.ok();
        let moves = log["events"].as_array().unwrap().iter().filter(|it| it["detail"] == url);
        Vec::from_iter(moves.map(|event| event["count"].as_u64().unwrap()))
    };
    // The first PUT is the probe, so the old store has been listed when the second is held.
    let mut held = proxy.inject_after(1, "PUT", Fault::HoldRequest(0));
    let (moved, ()) = tokio::join!(operator.json(&command), async {
        held.sprung().await;
        for n in 40..50 {
            drive.put(&n.to_string(), content(n)).await.ok();
        }
        wait_until("a poll", async || !recorded("adminRead").await.is_empty()).await;
        held.release();
    });
    assert!(moved["verifiedObjects"].as_u64() >= Some(50), "{moved}");
    assert!(moved["uploadedBytes"].as_u64() < Some(30 * 100_100), "{moved}");
    let acts: u64 = recorded("admin").await.iter().sum();
    assert!((2..=3).contains(&acts), "two starts, of which the crash may lose one, and an end");
    assert_eq!(operator.json(&command).await["done"], true);

    drive.put("50", content(50)).await.ok();
    fs::remove_dir_all(drive.server.data_dir().join("store")).unwrap();
    drive.server.kill();
    drive.server.restart().await;
    for n in 0..=50 {
        assert!(drive.read(&n.to_string()).await == content(n), "{n}");
    }
    let secret = garage.env().into_iter().find(|(name, _)| name.contains("SECRET")).unwrap().1;
    assert!(!drive.server.log().contains(&secret));
}

#[tokio::test]
async fn a_copy_that_reads_back_wrong_stops_the_move() {
    let (drive, garage) = tokio::join!(Drive::start(), Garage::start());
    let proxy = Proxy::to(garage.address()).await;
    drive.put("f", noise(1, MIB / 8)).await.ok();
    let _damage = proxy.inject_after(1, "GET", Fault::DamageReply(50_000));
    let exit = operator(&drive, &garage, proxy.url())
        .run(&["admin", "store", "move", &garage.store_url()])
        .await;
    exit.failed_with("lost all or part of");

    drop((proxy, garage));
    assert!(drive.read("f").await == noise(1, MIB / 8), "the old store still serves");
}

#[tokio::test]
async fn a_store_does_not_move_onto_itself_under_another_name() {
    let drive = Drive::start().await;
    let (device, data) = (drive.server.device(), drive.server.data_dir());
    std::os::unix::fs::symlink(data.join("store"), data.join("alias")).unwrap();
    let alias = format!("file://{}/alias", data.display());
    device.run(&["admin", "store", "move", &alias]).await.failed_with("already is");
    drive.put("f", "still here").await.ok();
}
