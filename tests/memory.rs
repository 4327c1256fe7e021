//! Memory stays flat through the upload and download of a file larger than the bound.
//!
//! `TIDEMARK_TEST_FILE_MIB` sets the size. The test needs twice that on disk.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use crate::harness::{MIB, Server, noise};

const DEFAULT_FILE_MIB: u64 = 400;
const SERVER_MIB: u64 = 200;
const CLIENT_MIB: u64 = 60;

#[tokio::test]
async fn a_large_file_goes_up_and_comes_down_in_bounded_memory() {
    let size = std::env::var("TIDEMARK_TEST_FILE_MIB");
    let file_mib = size.map_or(DEFAULT_FILE_MIB, |size| size.parse().unwrap());
    let patience = Duration::from_secs(120 + file_mib / 2);
    let mut server = Server::start().await;
    let device = server.device();
    let (mut file, mut written) =
        (File::create(device.path("big")).unwrap(), blake3::Hasher::new());
    for block in (0..file_mib).map(|seed| noise(seed, MIB)) {
        file.write_all(&block).unwrap();
        written.update(&block);
    }
    drop(file);

    let put = device.spawn(&["put", "big"]).wait_within(patience).await;
    fs::remove_file(device.path("big")).unwrap();
    let get = device.spawn(&["get", "big"]).wait_within(patience).await;
    let peaks = [
        ("put", put.peak_data_bytes >> 20, CLIENT_MIB),
        ("get", get.peak_data_bytes >> 20, CLIENT_MIB),
        ("serve", server.process().peak_data_bytes().unwrap() >> 20, SERVER_MIB),
    ];
    print!("{}{}", put.ok(), get.ok());
    let mut read = blake3::Hasher::new();
    read.update_reader(File::open(device.path("big")).unwrap()).unwrap();
    assert_eq!(read.finalize(), written.finalize());
    for (command, peak_mib, bound_mib) in peaks {
        println!("{command} peaked at {peak_mib} MiB");
        assert!((1..bound_mib).contains(&peak_mib), "{peaks:?}");
    }
}
