//! Real clients: litmus, and rclone as the manual says to run it.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::*;
use crate::harness::{Device, Exit, Port, Process, plant_tree, survey_tree, tool};

fn installed(path: &str) -> PathBuf {
    tool(path).unwrap_or_else(|| panic!("{path} is missing; run `scripts/setup test`"))
}

/// A shell in the device's home, which has rclone and nothing of the caller's environment.
fn shell(device: &Device, script: &str) -> Command {
    let mut command = Command::new("bash");
    let path = format!("{}:/usr/bin:/bin", installed("rclone/bin").display());
    command.env_clear().env("PATH", path).env("HOME", device.path("")).env("LANG", "C.UTF-8");
    command.current_dir(device.path("")).stdin(Stdio::null()).args(["-euc", script]);
    command
}

async fn run(command: &mut Command) -> Exit {
    Process::spawn(command).wait().await
}

/// The block of commands in a page of the manual that has these words.
fn recipe(page: &'static str, words: &str) -> &'static str {
    let mut blocks = page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    blocks.find(|block| block.contains(words)).unwrap()
}

impl Dav {
    /// What the manual asks its reader to set.
    fn variables(&self, server: &Server) -> [(&'static str, String); 3] {
        [("TIDEMARK_URL", server.url()), ("ACCOUNT", self.name), ("TOKEN", &self.token)]
            .map(|(name, value)| (name, value.to_owned()))
    }
}

#[tokio::test]
async fn litmus_passes_in_full() {
    let (server, ann) = start().await;
    let (device, litmus) = (Device::default(), installed("litmus/usr"));
    let mut command = shell(&device, r#""$LITMUS" "$TIDEMARK_URL/dav/" "$ACCOUNT" "$TOKEN""#);
    command.envs(ann.variables(&server)).env("LITMUS", litmus.join("bin/litmus"));
    command.env("TESTROOT", litmus.join("libexec/litmus"));
    let exit = run(command.env("HTDOCS", litmus.join("share/litmus/htdocs"))).await;
    let report = String::from_utf8_lossy(&exit.stdout);
    for (suite, count) in
        [("basic", 16), ("copymove", 13), ("props", 30), ("locks", 41), ("http", 4)]
    {
        let summary = format!("`{suite}': of {count} tests run: {count} passed, 0 failed");
        assert!(report.contains(&summary), "{report}{}", exit.stderr);
    }
    // The HTTP library drops a URL's fragment before the server sees it.
    let mut warnings = report.lines().filter(|line| line.contains("WARNING"));
    assert!(warnings.all(|line| line.contains("fragment")), "{report}");
}

#[tokio::test]
async fn rclone_takes_a_tree_there_and_back() {
    let (server, ann) = start().await;
    let device = Device::default();
    plant_tree(&device, "tree");
    let script = format!(
        "{}
        mkdir tree/hollow
        rclone copy tree tidemark:first --create-empty-src-dirs
        rclone move tidemark:first tidemark:second
        rm tree/empty; echo more >> tree/Cargo.toml; touch -d 2010-01-01 tree/Cargo.toml tree/large.bin
        rclone sync tree tidemark:second
        rclone copy tidemark:second back --create-empty-src-dirs",
        recipe(include_str!("../../docs/webdav.md"), "rclone config create")
    );
    run(shell(&device, &script).envs(ann.variables(&server))).await.ok();
    assert_eq!(survey_tree(&device.path("back")), survey_tree(&device.path("tree")));
    assert!(device.path("back/hollow").is_dir());
    assert_eq!(ann.list("").await, ["/dav/second/"]);
    assert_eq!(ann.history("second/Cargo.toml").await.len(), 2);
}

#[tokio::test]
async fn the_recipe_for_moving_in_keeps_mtimes_resumes_and_verifies() {
    let (server, ann) = start().await;
    let (device, port) = (Device::default(), Port::any());
    plant_tree(&device, "old");
    let (address, base) = (port.address(), "/remote.php/dav/files/ann");
    let serve = format!(
        "exec rclone serve webdav old --addr {address} --baseurl {base} --user ann --pass secret \
        --dir-cache-time 0"
    );
    let _old = Process::spawn(&mut shell(&device, &serve));
    wait_until("the old server", async || TcpStream::connect(address).await.is_ok()).await;
    let step = |words| {
        let mut command = shell(&device, recipe(include_str!("../../docs/moving-in.md"), words));
        command.envs(ann.variables(&server)).env("OLD_URL", format!("http://{address}{base}"));
        command.env("OLD_USER", "ann").env("OLD_PASSWORD", "secret");
        command
    };
    run(&mut step("rclone config create")).await.ok();
    device.write("old/EMPTY", "a twin");
    assert_eq!(run(&mut step("uniq")).await.ok().to_lowercase(), "empty\nempty\n");
    std::fs::remove_file(device.path("old/EMPTY")).unwrap();

    // It is cut off in the middle of the large file.
    let cut = run(step("rclone copy").env("RCLONE_MAX_TRANSFER", "2M")).await;
    assert_eq!(cut.code, Some(8), "{}", cut.stderr);
    expect(404, ann.get("large.bin").await);
    assert!(!ann.list("").await.is_empty());
    run(&mut step("rclone check")).await.failed_with("large.bin");
    run(&mut step("rclone copy")).await.ok();
    run(&mut step("rclone check")).await.ok();
    let commits = server.metric("tidemark_commits_total", &[]).await.unwrap();
    run(&mut step("rclone copy")).await.ok();
    assert_eq!(server.metric("tidemark_commits_total", &[]).await, Some(commits));

    let laptop = server.device().env("TIDEMARK_TOKEN", &ann.token);
    laptop.ok(&["sync", "--once", "new"]).await;
    let mut arrived = survey_tree(&laptop.path("new"));
    arrived.retain(|path, _| !path.starts_with(".tidemark"));
    let mut sent = survey_tree(&device.path("old"));
    // A device ignores such files.
    sent.remove(std::path::Path::new("._resource")).unwrap();
    assert_eq!(arrived, sent);

    ann.put("large.bin", noise(2, 5 * MIB)).await;
    run(&mut step("rclone check")).await.failed_with("large.bin");
}
