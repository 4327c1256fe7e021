//! What reaches the object store, and what callers see when it fails.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tidemark_protocol::{Chunk, Hash};

use super::{Drive, text};
use crate::harness::{Garage, MIB, Reply, Server, noise, wait_until};

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

impl Drive {
    fn store(&self) -> PathBuf {
        self.server.data_dir().join("store")
    }

    pub(super) fn packs(&self) -> Vec<PathBuf> {
        files_under(&self.store())
            .into_iter()
            .filter(|path| path.to_str().unwrap().contains("/packs/"))
            .collect()
    }

    pub(super) fn packed_bytes(&self) -> usize {
        self.packs().iter().map(|pack| fs::metadata(pack).unwrap().len() as usize).sum()
    }

    /// With "kept" stored and the store then failing.
    async fn assert_content_is_unavailable(&self) {
        assert_retryable(&self.get("content/kept").await);
        assert_retryable(&self.put("new", "new").await);
        assert_retryable(&self.api.get("/readyz").await);
        assert_eq!(self.api.get("/healthz").await.status, 200);
        assert_eq!(self.event_count().await, 1);
    }

    async fn assert_content_is_back(&self) {
        wait_until("the store", async || self.api.get("/readyz").await.status == 200).await;
        assert_eq!(self.read("kept").await, b"kept");
        let missing =
            self.post("chunks/missing", json!({"hashes": [Hash::of(b"kept")]})).await.ok();
        assert_eq!(missing["missingChunks"], json!([]), "an outage is not damage");
        self.put("new", "new").await.ok();
    }
}

#[track_caller]
fn assert_retryable(reply: &Reply) {
    reply.problem(503, "store_unavailable");
    assert!(reply.header("retry-after").is_some());
}

#[tokio::test]
async fn the_store_shows_no_content_and_no_names() {
    let drive = Drive::start().await;
    let content = noise(1, 5000);
    drive.put("a-telling-name", content.clone()).await.ok();
    drive.get("snapshot").await.ok();
    let objects = files_under(&drive.store());
    assert_eq!(objects.len(), 3, "a marker, a pack and a page");
    for object in objects {
        let bytes = [object.to_str().unwrap().as_bytes(), &fs::read(&object).unwrap()].concat();
        for secret in [&content[100..116], b"telling", &Hash::of(&content).0] {
            assert!(!bytes.windows(secret.len()).any(|window| window == secret));
        }
    }
}

#[tokio::test]
async fn content_is_compressed_deduplicated_and_packed() {
    let drive = Drive::start().await;
    let prose: String = (0..200_000).map(|n| format!("line {n} of a long report\n")).collect();
    drive.put("prose", prose.clone()).await.ok();
    assert!(drive.packed_bytes() < prose.len() / 5);

    let content = noise(1, 24 * MIB);
    drive.put("first", content.clone()).await.ok();
    let before = drive.packed_bytes();
    drive.put("shifted", [&[7; 100], &content[..]].concat()).await.ok();
    drive.put("zeros", vec![0; 40 * MIB]).await.ok();
    assert!(drive.packed_bytes() - before <= 4 * MIB + 1000);

    let packs = drive.packs().len();
    let names: Vec<_> = (0..200).map(|n| n.to_string()).collect();
    for reply in
        futures::future::join_all(names.iter().map(|name| drive.put(name, name.clone()))).await
    {
        reply.ok();
    }
    assert!(drive.packs().len() - packs < names.len(), "uploads that wait together share a pack");
    assert_eq!(drive.read("123").await, b"123");
}

#[tokio::test]
async fn damage_fails_the_read_and_a_new_upload_mends_it() {
    let flip = |pack: &Path| {
        let mut bytes = fs::read(pack).unwrap();
        bytes[40] ^= 1;
        fs::write(pack, bytes).unwrap();
    };
    let truncate = |pack: &Path| fs::write(pack, &fs::read(pack).unwrap()[..40]).unwrap();
    let remove = |pack: &Path| fs::remove_file(pack).unwrap();
    let drive = Drive::start().await;
    let content = noise(1, 1000);
    let version = drive.put("f", content.clone()).await.ok()["fileVersionId"].clone();
    let mut spoiled = Vec::new();
    for damage in [flip, truncate, remove] {
        let pack = drive.packs().into_iter().find(|pack| !spoiled.contains(pack)).unwrap();
        damage(&pack);
        spoiled.push(pack);
        drive.get("content/f").await.problem(500, "chunk_damaged");
        assert_eq!(drive.put("f", content.clone()).await.ok()["fileVersionId"], version);
        assert_eq!(drive.read("f").await, content);
    }
}

#[tokio::test]
async fn one_upload_mends_a_file_that_lost_many_packs() {
    let drive = Drive::start().await;
    let (device, content) = (drive.server.device(), noise(1, 40 * MIB));
    device.write("f", &content);
    drive.put("f", content.clone()).await.ok();
    for by_batches in [false, true] {
        drive.packs().iter().for_each(|pack| fs::remove_file(pack).unwrap());
        drive.get("content/f").await.problem(500, "chunk_damaged");
        if by_batches {
            device.ok(&["put", "f", "copy"]).await;
        } else {
            drive.put("f", content.clone()).await.ok();
        }
        assert!(drive.read("f").await == content);
    }
}

#[tokio::test]
async fn a_chunk_that_reads_well_again_is_no_longer_damaged() {
    let drive = Drive::start().await;
    drive.put("f", "content").await.ok();
    let (pack, away) = (drive.packs().remove(0), drive.store().with_file_name("away"));
    let copy = json!([{"op": "put", "path": "copy", "chunks": [Chunk::of(b"content")]}]);
    fs::rename(&pack, &away).unwrap();
    drive.get("content/f").await.problem(500, "chunk_damaged");
    drive.commit(copy.clone()).await.problem(409, "chunks_missing");
    fs::rename(&away, &pack).unwrap();
    assert_eq!(drive.read("f").await, b"content");
    drive.commit(copy).await.ok();
}

#[tokio::test]
async fn a_damaged_file_does_not_keep_the_rest_of_its_folder_from_coming_down() {
    let drive = Drive::start().await;
    drive.put("d/c", "lost").await.ok();
    fs::remove_file(&drive.packs()[0]).unwrap();
    for name in ["a", "b", "e", "f"] {
        drive.put(&format!("d/{name}"), name).await.ok();
    }
    let device = drive.server.device();
    device.run(&["get", "d"]).await.failed_with("d/c");
    assert_eq!(device.names("d"), ["a", "b", "e", "f"]);
}

#[tokio::test]
async fn damage_late_in_a_file_cuts_the_reply_off() {
    let drive = Drive::start().await;
    let start = noise(1, 20 * MIB);
    drive.put("start", start.clone()).await.ok();
    let sound = drive.packs();
    drive.put("f", [start, noise(2, MIB)].concat()).await.ok();
    drive
        .packs()
        .iter()
        .filter(|pack| !sound.contains(pack))
        .for_each(|pack| fs::remove_file(pack).unwrap());
    assert!(
        Reply::try_to(drive.api.request(reqwest::Method::GET, &drive.route("content/f")))
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_lost_snapshot_is_replaced() {
    let drive = Drive::start().await;
    drive.put("f", "").await.ok();
    let page = drive.get("snapshot").await.ok()["pages"][0].clone();
    let is_page = |path: &PathBuf| path.to_str().unwrap().contains("/snapshots/");
    fs::remove_file(files_under(&drive.store()).into_iter().find(is_page).unwrap()).unwrap();
    drive.api.get(text(&page)).await.problem(410, "snapshot_expired");
    let page = drive.get("snapshot").await.ok()["pages"][0].clone();
    assert_eq!(drive.api.get(text(&page)).await.ok()["entries"][0]["path"], "f");
}

#[tokio::test]
async fn an_unmounted_folder_is_an_outage_and_takes_no_writes() {
    let mut drive = Drive::start().await;
    drive.put("kept", "kept").await.ok();
    let away = drive.store().with_file_name("away");
    fs::rename(drive.store(), &away).unwrap();
    fs::create_dir(drive.store()).unwrap();
    drive.assert_content_is_unavailable().await;

    drive.server.terminate().await;
    drive.server.launch().wait().await.failed_with("does not hold this cluster's data");
    fs::rename(&away, drive.store()).expect("nothing was written in its place");
    drive.server.restart().await;
    drive.assert_content_is_back().await;
}

#[tokio::test]
async fn a_bucket_that_is_away_or_full_is_an_outage() {
    let mut garage = Garage::start().await;
    let drive = Drive::with(Server::builder().store(&garage)).await;
    drive.put("kept", "kept").await.ok();
    garage.kill();
    drive.assert_content_is_unavailable().await;
    garage.restart().await;
    drive.assert_content_is_back().await;

    let (bucket, content) = (url::Url::parse(&garage.store_url()).unwrap(), noise(1, 9 * MIB));
    let quota = async |size| {
        garage
            .admin(&["bucket", "set-quotas", bucket.host_str().unwrap(), "--max-size", size])
            .await
    };
    quota("100KiB").await;
    assert_retryable(&drive.put("large", content.clone()).await);
    quota("none").await;
    drive.put("large", content.clone()).await.ok();
    assert!(drive.read("large").await == content);
}

#[tokio::test]
async fn a_bucket_with_no_keys_is_refused_at_the_start() {
    // Were the guard to fail, both addresses are a closed loopback port.
    let closed = format!("http://{}", crate::harness::Port::any().address());
    let builder = Server::builder()
        .flag("--store", "s3://bucket")
        .env("AWS_ENDPOINT", &closed)
        .env("AWS_METADATA_ENDPOINT", &closed);
    builder.stopped().launch().wait().await.failed_with("AWS_ACCESS_KEY_ID");
}
