//! Disks that fill up, and machines that fail.

use std::{env, process};

use futures::FutureExt;

use super::*;
use crate::{Cause, Error};

#[tokio::test]
async fn a_nearly_full_disk_refuses_commands_and_serves_reads() {
    let (dir, node) = Node::fresh().await;
    node.run(Command::Count).await;
    node.host.check_space().unwrap();
    node.stop().await;

    let node = Node::with_budget(dir.path(), |budget| budget.reserve_bytes = 1 << 62).await;
    let error = node.group.propose(&Command::Count).await.unwrap_err();
    assert!(matches!(error, Error::Unavailable(Cause::DiskFull)), "{error}");
    assert!(matches!(node.host.check_space(), Err(Error::Unavailable(Cause::DiskFull))));
    assert_eq!(count(&node.read().await), 1);
    assert_eq!(node.host.failed().now_or_never(), None);
}

#[tokio::test]
async fn a_fault_in_apply_stops_the_group_and_writes_nothing() {
    let (dir, node) = Node::fresh().await;
    let propose = |command| node.group.propose(command);
    let (counted, failed) = tokio::join!(propose(&Command::Count), propose(&Command::Fail));
    assert!(counted.unwrap_err().outcome_unknown() && failed.unwrap_err().outcome_unknown());
    let cause = node.host.failed().await;
    assert!(cause.contains("group 1") && cause.contains("as the test asked"), "{cause}");
    assert_eq!(count(&node.group.view()), 0);
    assert!(matches!(propose(&Command::Count).await, Err(Error::Unavailable(Cause::Stopped))));
    assert!(matches!(node.group.read().await, Err(Error::Unavailable(Cause::Stopped))));
    node.stop().await;

    // The entry is committed, so no restart may skip it, whether or not it knows that yet.
    let host = Host::open(dir.path(), &Registry::new()).await.unwrap();
    let error = host.found(GROUP, Probe::default()).await.err().unwrap();
    assert!(error.to_string().contains("as the test asked"), "{error}");
}

/// Runs twice: it starts itself again in a process whose files cannot grow past a limit.
#[tokio::test]
async fn a_failed_write_is_never_acknowledged_and_loses_nothing() {
    const DIR: &str = "TIDEMARK_TEST_LIMITED_DIR";
    if let Some(dir) = env::var_os(DIR) {
        return write_until_refused(dir.as_ref()).await;
    }
    let dir = TempDir::new().unwrap();
    let child = process::Command::new("sh")
        .args(["-c", r#"trap '' XFSZ; ulimit -f 1000; exec "$@""#, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(DIR, dir.path())
        .output()
        .unwrap();
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stdout));

    let acknowledged: u64 =
        fs::read_to_string(dir.path().join("acknowledged")).unwrap().parse().unwrap();
    assert!(acknowledged > 0);
    let node = Node::open(&dir.path().join("db")).await;
    let kept = everything(&node.group.view()).len() as u64;
    assert!((acknowledged..=acknowledged + 1).contains(&kept), "{kept} of {acknowledged}");
    node.run(Command::Count).await;
}

async fn write_until_refused(dir: &Path) {
    let node = Node::open(&dir.join("db")).await;
    let mut acknowledged = 0u64;
    let error = loop {
        match node.group.propose(&put(&acknowledged.to_be_bytes(), &[7; 10_000])).await {
            Ok(_) => acknowledged += 1,
            Err(error) => break error,
        }
        assert!(acknowledged < 1000, "the limit did not bite");
    };
    assert!(error.outcome_unknown(), "{error}");
    assert!(node.host.failed().await.contains("cannot write the log"));
    assert!(node.group.propose(&Command::Count).await.is_err());
    node.stop().await;
    fs::write(dir.join("acknowledged"), acknowledged.to_string()).unwrap();
}
