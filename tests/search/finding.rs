//! What a user finds.

use serde_json::json;

use super::{Home, NOTHING, list, paths};
use crate::harness::{ServerBuilder, noise, wait_until};

pub(super) async fn by_name_content_and_filters(settings: ServerBuilder) {
    let server = settings.start().await;
    let home = Home::of(&server).await;
    let notepad: Vec<u8> =
        "\u{feff}Saved by NOTEPAD\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    home.put("notes/utf16.txt", notepad).await;
    home.put("notes/plan.md", "# The annual budget\n\nA caf\u{e9} in the old harbour.").await;
    home.put("notes/deep/other.txt", "A budget, though not annual.").await;
    home.put("budget.csv", "a,b").await;
    home.put("page.html", "<p>visible <b>lighthouse</b><script>hidden()</script>").await;
    home.put("Q3_salesReport.pdf", noise(1, 5000)).await;
    home.put(
        "world.txt",
        "\u{41c}\u{43e}\u{441}\u{43a}\u{432}\u{430} 我们在北京大学学习 東京タワーに行く हिन्दी भाषा",
    )
    .await;
    assert_eq!(home.assert_reconciles().await, 9);

    let budgets = ["budget.csv", "notes/deep/other.txt", "notes/plan.md"];
    for (query, expected) in [
        ("notepad", &["notes/utf16.txt"][..]),
        ("BUDGET", &budgets),
        ("budg*", &budgets),
        ("budget annual", &budgets[1..]),
        ("\"annual budget\"", &budgets[2..]),
        ("budget -harbour", &budgets[..2]),
        ("cafe\u{301}", &budgets[2..]),
        ("budget type:md", &budgets[2..]),
        ("budget in:Notes", &budgets[1..]),
        ("budget in:notes/deep", &budgets[1..2]),
        ("budget in:nowhere", &[]),
        ("budget size:<10", &budgets[..1]),
        ("budget after:2001", &budgets),
        ("budget before:2001", &[]),
        ("type:pdf", &["Q3_salesReport.pdf"]),
        ("sales report", &["Q3_salesReport.pdf"]),
        ("lighthouse", &["page.html"]),
        ("hidden", &[]),
        ("deep", &["notes/deep"]),
        ("МОСКВА", &["world.txt"]),
        ("北京", &["world.txt"]),
        ("タワー", &["world.txt"]),
        ("भाषा", &["world.txt"]),
        ("", &[]),
        ("\"( AND * -- \\ : \0", &[]),
    ] {
        assert_eq!(home.found(query).await, expected, "{query}");
    }
    assert_eq!(home.ranked("budget").await[0], "budget.csv", "a name counts for more");

    let hit = &home.ask("harbour", &[]).await.ok()["hits"][0];
    let (snippet, span) = (hit["snippet"].as_str().unwrap(), &hit["highlights"][0]);
    let marked = snippet.chars().take(span["end"].as_u64().unwrap() as usize);
    assert_eq!(String::from_iter(marked.skip(span["start"].as_u64().unwrap() as usize)), "harbour");

    let printed = server.device().ok(&["search", "old", "harbour"]).await;
    assert!(
        printed.starts_with("notes/plan.md\n    ") && printed.contains("old harbour"),
        "{printed}"
    );
}

pub(super) async fn pages_cover_every_hit_once(settings: ServerBuilder) {
    let server = settings.start().await;
    let home = Home::of(&server).await;
    let mut names = Vec::from_iter((0..45).map(|n| format!("report {n}")));
    home.commit(names.iter().map(|path| json!({"op": "mkdir", "path": path})).collect()).await;
    home.assert_reconciles().await;
    let (mut seen, mut page) = (Vec::new(), Some(String::new()));
    while let Some(from) = page {
        let hits = home.ask("report", &[("page", &from)]).await.ok();
        assert!(list(&hits["hits"]).len() <= 20);
        seen.extend(paths(&hits));
        page = hits["nextPage"].as_str().map(str::to_owned);
    }
    seen.sort();
    names.sort();
    assert_eq!(seen, names);
    home.ask("report", &[("page", "x")]).await.problem(400, "invalid_request");
}

pub(super) async fn hits_are_the_callers_and_as_they_are_now(settings: ServerBuilder) {
    let server = settings.start().await;
    let (home, other) = (Home::of(&server).await, Home::of_new_user(&server, "other").await);
    home.put("a/b/mine.txt", "walrus").await;
    other.put("theirs.txt", "walrus").await;
    home.assert_reconciles().await;
    assert_eq!(home.found("walrus").await, ["a/b/mine.txt"]);
    assert_eq!(other.found("walrus").await, ["theirs.txt"]);
    other.ask("walrus", &[("namespaceId", &home.id)]).await.problem(404, "not_found");

    // None of these waits for the index.
    home.commit(json!([{"op": "move", "path": "a", "to": "z"}])).await;
    assert_eq!(home.found("walrus in:z").await, ["z/b/mine.txt"]);
    home.commit(json!([{"op": "delete", "path": "z"}])).await;
    assert_eq!(home.found("walrus").await, NOTHING);

    home.assert_reconciles().await;
    home.commit(json!([{"op": "restore", "path": "z"}])).await;
    wait_until("it to be found again", async || home.found("walrus").await == ["z/b/mine.txt"])
        .await;
    home.put("z/b/mine.txt", "narwhal").await;
    assert_eq!(home.found("walrus").await, NOTHING);
    wait_until("the edit to be found", async || home.found("narwhal").await.len() == 1).await;
}
