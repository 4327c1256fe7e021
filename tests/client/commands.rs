use std::process::Stdio;

use serde_json::Value;

use super::{proxied, put_text, tree, versions};
use crate::harness::{MIB, Server, noise};

#[tokio::test]
async fn ls_shows_names_that_cannot_act_on_the_terminal() {
    let server = Server::start().await;
    let device = server.device();
    device.ok(&["mkdir", "/a//b/", "c"]).await;
    put_text(&device, "a/\x1b[2J\nx", "12345").await;
    assert_eq!(device.ok(&["ls"]).await, "a/\nc/\n");
    assert_eq!(device.ok(&["ls", "//a/"]).await, "\\u{1b}[2J\\nx\nb/\n");
    assert!(device.ok(&["ls", "-l", "a"]).await.lines().nth(1).unwrap().starts_with("5 B "));
    assert_eq!(device.json(&["ls", "a"]).await["entries"][0]["name"], "\x1b[2J\nx");
    device.run(&["ls", "\x1bc"]).await.failed_with("\\u{1b}c is not on the server");
}

#[tokio::test]
async fn mv_renames_or_moves_into_a_folder_and_replaces_nothing() {
    let server = Server::start().await;
    let device = server.device();
    for path in ["a", "b", "docs/c"] {
        put_text(&device, path, path).await;
    }
    device.run(&["mv", "a", "b"]).await.failed_with("already_exists");
    device.run(&["mv", "docs", "docs/inner"]).await.failed_with("move_into_self");
    device.ok(&["mv", "a", "renamed"]).await;
    device.ok(&["mv", "renamed", "b", "docs"]).await;
    device.ok(&["mv", "docs", "Docs"]).await;
    device.ok(&["mv", "Docs/c", "/"]).await;
    assert_eq!(tree(&device).await, ["Docs/", "Docs/b", "Docs/renamed", "c"]);
}

#[tokio::test]
async fn cp_moves_no_content() {
    let (_server, proxy, device) = proxied().await;
    // Long enough that its manifest does not travel with its entry.
    let content = noise(1, 28 * MIB);
    device.write("dir/sub/big", &content);
    device.write("dir/small", "small");
    device.ok(&["put", "dir"]).await;
    assert!(device.json(&["ls", "dir/sub/big"]).await["entries"][0]["chunks"].is_null());

    proxy.reset();
    device.ok(&["cp", "dir", "copy"]).await;
    device.ok(&["cp", "dir/sub/big", "copy/small"]).await;
    assert!(
        proxy.request_bytes("POST") + proxy.reply_bytes("POST") + proxy.reply_bytes("GET")
            < MIB / 8
    );
    assert!(device.run(&["get", "copy/sub/big", "-"]).await.stdout == content);
    assert_eq!(versions(&device, "copy/small").await.len(), 2);
    device.run(&["cp", "dir", "/"]).await.failed_with("onto itself");
}

#[tokio::test]
async fn what_rm_deletes_restore_brings_back() {
    let server = Server::start().await;
    let device = server.device();
    for path in ["dir/a", "dir/b", "c"] {
        put_text(&device, path, path).await;
    }
    let before = tree(&device).await;
    device.run(&["rm", "c", "dir"]).await.failed_with("dir is not empty; pass -r");
    device.run(&["rm", "-r", "/"]).await.failed_with("the top folder stays");
    assert_eq!(tree(&device).await, before);

    device.ok(&["rm", "c", "/c"]).await;
    device.ok(&["rm", "-r", "dir"]).await;
    assert_eq!(device.ok(&["ls"]).await, "");
    assert_eq!(device.json(&["history", "c"]).await["deleted"], true);
    device.ok(&["restore", "dir"]).await;
    device.ok(&["restore", "c"]).await;
    assert_eq!(tree(&device).await, before);

    device.ok(&["rm", "-r", "dir", "dir/a", "c"]).await;
    device.ok(&["mkdir", "c"]).await;
    device.ok(&["restore", "c"]).await;
    device.run(&["restore", "c"]).await.failed_with("nothing is in the trash under that name");
    let trash = device.json(&["trash", "DIR/a"]).await;
    let id = trash["entries"][0]["fileId"].as_str().unwrap();
    device.ok(&["restore", "--id", id, "--to", "d"]).await;
    assert_eq!(tree(&device).await, ["c/", "c (restored)", "d"]);
}

#[tokio::test]
async fn restoring_a_version_makes_it_the_newest() {
    let server = Server::start().await;
    let device = server.device();
    put_text(&device, "note", "one").await;
    put_text(&device, "note", "two").await;
    let first = &versions(&device, "note").await[1];
    assert!(device.ok(&["history", "note"]).await.lines().last().unwrap().starts_with(first));
    device.ok(&["restore", "note", "--version", first]).await;
    assert_eq!(device.ok(&["get", "note", "-"]).await, "one");
    assert_eq!(versions(&device, "note").await.len(), 3);
}

#[tokio::test]
async fn a_namespace_is_chosen_by_name_or_id() {
    let server = Server::start().await;
    let device = server.device();
    let made = device.json(&["namespace", "add", "Code", "--case-sensitive"]).await;
    let id = made["namespaceId"].as_str().unwrap();
    device.ok(&["mkdir", "a", "A", "--namespace", "code"]).await;
    assert_eq!(device.ok(&["ls", "--namespace", id]).await, "A/\na/\n");
    assert_eq!(device.ok(&["ls"]).await, "");
    assert!(device.ok(&["namespace", "list"]).await.contains(id));
    device.run(&["ls", "--namespace", "other"]).await.failed_with("tidemark namespace list");
}

#[tokio::test]
async fn an_admin_makes_accounts_and_revokes_their_tokens() {
    let server = Server::start().await;
    let admin = server.device();
    let account = admin.json(&["admin", "user", "add", "guest"]).await;
    let listed = admin.ok(&["admin", "user", "list"]).await;
    assert!(listed.contains(account["accountId"].as_str().unwrap()), "{listed}");
    let first = server.device().env("TIDEMARK_TOKEN", account["token"].as_str().unwrap());
    first.run(&["admin", "gc"]).await.failed_with("need an admin");
    assert_eq!(admin.json(&["admin", "gc"]).await["postponed"], false);

    let token = admin.ok(&["admin", "token", "add", "guest", "laptop"]).await;
    let laptop = server.device().env("TIDEMARK_TOKEN", &token);
    put_text(&laptop, "note", "").await;
    assert_eq!(first.json(&["history", "note"]).await["versions"][0]["device"], "laptop");
    let tokens = admin.ok(&["admin", "token", "list", "guest"]).await;
    let line = tokens.lines().find(|line| line.ends_with("laptop")).unwrap();
    admin.ok(&["admin", "token", "revoke", line.split(' ').next().unwrap()]).await;
    laptop.run(&["ls"]).await.failed_with("tidemark login");
    assert_eq!(first.ok(&["ls"]).await, "note\n");
}

#[tokio::test]
async fn with_json_a_failure_is_json_too() {
    let server = Server::start().await;
    let exit = server.device().run(&["--json", "ls", "absent"]).await;
    assert!(exit.stdout.is_empty());
    let said: Value = serde_json::from_str(&exit.failed_with("absent")).unwrap();
    assert_eq!(said["error"]["code"], "not_found");
}

#[tokio::test]
async fn off_a_terminal_there_is_no_progress_and_a_closed_pipe_is_no_error() {
    let server = Server::start().await;
    let device = server.device();
    let put = device.run_with_stdin(&["put", "-", "big"], noise(1, 16 * MIB)).await;
    assert_eq!((put.code, put.stderr.as_str()), (Some(0), ""));
    for args in [&["get", "big", "-"][..], &["ls"], &["ls", "--json"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = device.command(args).stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]), "{args:?}");
    }
}
