//! Search and malware scanning, where folders are shared.

use super::*;
use crate::harness::Clamd;

impl Person {
    /// The paths, as the command shows them.
    async fn found(&self, query: &str) -> Vec<String> {
        let shown = self.ok(&format!("search {query}")).await;
        let mut paths =
            Vec::from_iter(shown.lines().filter(|it| !it.starts_with(' ')).map(str::to_owned));
        paths.sort();
        paths
    }

    async fn until_found(&self, query: &str, paths: &[&str]) {
        wait_until(query, async || self.found(query).await == paths).await;
    }
}

#[tokio::test]
async fn a_member_finds_a_shared_folder_under_its_mount_until_access_ends() {
    let Team { ann, bob, server: _server, .. } = Team::new("").await;
    ann.put("private", "beta").await;
    bob.put("work/own", "beta").await;
    bob.ok("mv team work/theirs").await;
    ann.until_found("beta", &["private", "team/sub/b"]).await;
    bob.until_found("beta", &["work/own", "work/theirs/sub/b"]).await;
    assert_eq!(bob.found("beta in:WORK").await, ["work/own", "work/theirs/sub/b"]);
    assert_eq!(bob.found("beta in:work/theirs").await, ["work/theirs/sub/b"]);
    assert_eq!(bob.found("beta in:work/theirs/sub").await, ["work/theirs/sub/b"]);
    assert!(bob.found("alpha in:work/theirs/sub").await.is_empty());

    bob.ok("rm -r work/theirs").await;
    assert_eq!(bob.found("alpha").await, ["team: a"]);
    ann.ok("share remove team bob").await;
    assert_eq!(bob.found("beta").await, ["work/own"]);
}

#[tokio::test]
async fn a_member_gets_no_infected_file_by_any_way_and_syncs_the_rest() {
    let mut clamd = Clamd::stopped();
    let socket = clamd.socket().to_str().unwrap().to_owned();
    let server = Server::builder().env("TIDEMARK_CLAMD", &socket).start().await;
    let (ann, bob) = (Person::new(&server, "ann").await, Person::new(&server, "bob").await);
    clamd.start().await;
    ann.put("team/good", "good").await;
    ann.put("team/bad", format!("sesame {}", Clamd::MARK)).await;
    wait_until("a verdict", async || ann.ok("ls -l team").await.contains("infected")).await;
    // The verdict has to go along with the folder.
    drop(clamd);
    ann.share("team", &bob, "").await;

    bob.get("team/bad").await.problem(403, "infected");
    bob.until_found("sesame", &["team/bad"]).await;
    assert_eq!(bob.ok("search sesame").await, "team/bad\n");
    for command in ["cp team/bad mine", "cp -r team mine", "mv team/bad mine"] {
        let exit = bob.run(command).await;
        assert!(
            exit.code == Some(1) && exit.stderr.contains("malware"),
            "{command}: {}",
            exit.stderr
        );
    }
    assert!(bob.sync_holding().await.contains("malware"));
    assert!(bob.device.path("d/team/good").exists() && !bob.device.path("d/team/bad").exists());
    bob.sync_holding().await;
    assert_eq!(bob.tree().await, ["team/", "team/bad", "team/good"]);

    ann.sync().await;
    assert!(ann.device.path("d/team/bad").exists());
    ann.put("team/bad", "mended").await;
    bob.sync().await;
    assert_eq!(std::fs::read_to_string(bob.device.path("d/team/bad")).unwrap(), "mended");
}
