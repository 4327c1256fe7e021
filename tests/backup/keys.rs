//! The passphrase, and the master key.

use std::fs;

use super::{Operator, PASSPHRASE, put, read};
use crate::harness::{Cluster, Device, Server, wait_until};

fn master_key(server: &Server) -> String {
    fs::read_to_string(server.data_dir().join("master.key")).unwrap()
}

#[tokio::test]
async fn a_passphrase_works_however_it_was_saved_and_a_wrong_one_is_told_so() {
    let server = Server::builder().env("TIDEMARK_LOG", "tidemark=trace").start().await;
    let operator = Operator::of(&server);
    let with = async |words, content: &[u8]| {
        operator.device.write("secret", content);
        operator.run(words, &["--passphrase-file", "secret"]).await
    };
    with("backup list", b"anything").await.failed_with("there is no backup at");
    with("backup", b"short").await.failed_with("at least 8 characters");
    operator.run("backup", &[]).await.ok();

    let saved = format!(
        "\u{feff}{} \r\n\r\n",
        PASSPHRASE.replace('\u{e4}', "a\u{308}").replace(' ', "\u{a0}")
    );
    with("backup", saved.as_bytes()).await.ok();
    with("backup list", &Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes)))
        .await
        .ok();
    for words in ["backup", "restore"] {
        with(words, b"high water at noon").await.failed_with("not the passphrase");
    }
    with("restore", b"\r\n").await.failed_with("is empty");
    with("restore", b"title\nslack").await.failed_with("one line");
    with("restore", b"slack w\xe4ter at noon").await.failed_with("save it as UTF-8");
    let stranger = Device::default().run(&operator.args("restore", &[])).await;
    stranger.failed_with("--passphrase-file");
    operator.run("restore", &["--backup", "9"]).await.failed_with("there is no backup 9");
    assert_eq!(operator.device.names(""), ["secret", "vault"], "no restore has begun");
    assert!(!server.log().contains("at noon"));

    let user = operator.device.ok(&["admin", "user", "add", "eve"]).await;
    let user = Operator::of(&server).device.env("TIDEMARK_TOKEN", user.trim());
    user.run(&operator.args("backup", &[])).await.failed_with("only an admin");
    user.run(&["admin", "key", "rotate"]).await.failed_with("only an admin");
}

#[tokio::test]
async fn a_rotation_retires_the_old_key_and_survives_a_crash_at_each_step() {
    let mut server = Server::start().await;
    assert!(server.log().contains("master.key somewhere safe"));
    let (operator, data) = (Operator::of(&server), server.data_dir());
    put(&server, "before", "before").await;
    operator.run("backup", &[]).await.ok();
    let keyring = || fs::read_to_string(data.join("keyring")).unwrap();
    let (old_key, old_ring) = (master_key(&server), keyring());
    operator.device.ok(&["admin", "key", "rotate"]).await;
    let (new_key, new_ring) = (master_key(&server), keyring());
    put(&server, "after", "after").await;
    server.kill();

    fs::write(data.join("master.key"), &old_key).unwrap();
    server.launch().wait().await.failed_with("is not this server's master key");
    for (key, ring) in [(&old_key, &old_ring), (&new_key, &new_ring)] {
        fs::write(data.join("keyring"), format!("{new_ring}{old_ring}")).unwrap();
        fs::write(data.join("master.key"), key).unwrap();
        server.restart().await;
        assert_eq!(keyring().len(), ring.len(), "the other key's line is gone");
        for name in ["before", "after"] {
            assert_eq!(read(&server, name).await.unwrap(), name.as_bytes());
        }
        server.kill();
    }
    assert!(!server.log().contains(new_key.trim()));
    assert_eq!(read(&operator.restore(&[]).await, "before").await.unwrap(), b"before");
}

#[tokio::test]
async fn a_node_that_is_down_for_two_rotations_takes_the_newest_key_when_it_is_back() {
    let mut cluster = Cluster::of(3).await;
    put(&cluster[0], "file", "file").await;
    let (old, down) = (master_key(&cluster[0]), cluster.id(2).await);
    cluster[2].kill();
    for node in [0, 1] {
        let rotation = cluster[node].device().json(&["admin", "key", "rotate"]).await;
        assert_eq!(rotation["pendingNodes"], serde_json::json!([down]));
    }
    let new = master_key(&cluster[1]);
    assert!(new != old && master_key(&cluster[0]) == new && master_key(&cluster[2]) == old);

    cluster[2].restart().await;
    wait_until("the key to arrive", async || master_key(&cluster[2]) == new).await;
    cluster.join(|builder| builder).await;
    assert_eq!(master_key(&cluster[3]), new);
    cluster[2].kill();
    cluster[2].restart().await;
    cluster.settled().await;
    assert_eq!(read(&cluster[2], "file").await.unwrap(), b"file");
}
