//! Two running syncs, under programs that change many files fast. One device does all the writing,
//! so the other must end with exactly the same, and the first with nothing that it did not make.

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use super::{Pair, daemon, history, status, tree};
use crate::harness::{Device, Process, noise, wait_until};

async fn run(device: &Device, folder: &str, script: &str) {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(device.path(folder));
    command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_SYSTEM", "/dev/null")]);
    Process::spawn(&mut command).wait().await.ok();
}

/// Whether so much is ever seen to be gone at once is a matter of timing.
async fn converge_confirming(pair: &Pair) {
    let made = tree(&pair.x);
    wait_until("the other device to follow", async || {
        if status(&pair.x).await["state"] == "heldBack" {
            pair.x.ok(&["sync", "d", "--confirm"]).await;
        }
        super::try_tree(&pair.y).is_ok_and(|tree| tree == made)
    })
    .await;
    assert_eq!(tree(&pair.x), made);
}

#[tokio::test]
async fn checkouts_of_distant_commits_arrive_whole_with_the_repository() {
    let pair = Pair::start().await;
    let x = &pair.x;
    x.write("d/repo/README", "a repository");
    run(x, "d/repo", "git init -q; git config user.name t; git config user.email t@localhost")
        .await;
    for era in 0..3 {
        run(x, "d/repo", "rm -rf src").await;
        for number in 0..120 {
            // From one commit to the next files stay, change, move, and trade places with folders.
            let path = match (number + era) % 4 {
                0 => format!("same/{number}"),
                1 => format!("part{}/{number}", (number + era) % 7),
                2 => format!("kind/{number}"),
                _ => format!("kind/{number}/inside"),
            };
            x.write(format!("d/repo/src/{path}"), noise(number + era * (number % 2) * 1000, 2000));
        }
        run(x, "d/repo", &format!("git add -A; git commit -qm {era}; git tag era{era}")).await;
    }
    let _running = (daemon(x).await, daemon(&pair.y).await);
    let hop = "for era in 0 2 1 0 2 0 1; do git checkout -q era$era; sleep 0.0$((era * 4)); done";
    run(x, "d/repo", &format!("{hop}; {hop}")).await;
    converge_confirming(&pair).await;
    run(&pair.y, "d/repo", "git fsck --strict; git diff --quiet era1").await;
}

#[tokio::test]
async fn a_compilers_output_arrives_whole_and_runs() {
    let pair = Pair::start().await;
    let x = &pair.x;
    (0..6).for_each(|number| {
        x.write(format!("d/part{number}.c"), format!("int part{number} = ROUND;"))
    });
    x.write("d/main.c", "extern int part5; int main(void) { return part5 - 4; }");
    let _running = (daemon(x).await, daemon(&pair.y).await);
    let build =
        "rm -rf out; mkdir out; cd out; cc -save-temps -DROUND=$round -o program ../*.c; rm *.s";
    run(x, "d", &format!("for round in 1 2 3 4; do ({build}); done")).await;
    converge_confirming(&pair).await;
    run(&pair.y, "d", "out/program").await;
}

#[tokio::test]
async fn every_version_of_a_file_that_is_being_appended_to_is_a_state_that_it_had() {
    let pair = Pair::start().await;
    let x = &pair.x;
    let _running = (daemon(x).await, daemon(&pair.y).await);
    let (mut log, whole) = (File::create(x.path("d/log")).unwrap(), noise(1, 2_000_000));
    for (number, record) in whole.chunks(10_000).enumerate() {
        log.write_all(record).unwrap();
        match number % 50 {
            49 => pair.converged().await,
            _ => tokio::time::sleep(Duration::from_millis(number as u64 % 3 * 10)).await,
        }
    }
    assert_eq!(pair.y.read("d/log"), whole);
    let versions = history(x, "log").await;
    assert!(versions.len() >= 4);
    let home = pair.server.home().await;
    for version in versions {
        let id = version["fileVersionId"].as_str().unwrap();
        let reply = pair
            .server
            .api()
            .get(&format!("/v1/namespaces/{home}/content/log?versionId={id}"))
            .await;
        assert!(whole.starts_with(&reply.body) && version["size"] == reply.body.len());
    }
}
