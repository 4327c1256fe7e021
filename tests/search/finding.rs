//! What a user finds.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tidemark_text::{Query, matches};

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
    home.put("My Files/quay.txt", "jetty").await;
    home.assert_reconciles().await;
    let printed = server.device().ok(&["search", "jetty", "in:My Files"]).await;
    assert!(printed.starts_with("My Files/quay.txt\n"), "{printed}");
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

fn draw(random: &mut SmallRng, most: usize) -> String {
    let words = ["ab", "abc", "ba", "bb", "c", "cab", "abCab", "get_baBb", "東", "京"];
    let count = random.random_range(1..=most);
    Vec::from_iter((0..count).map(|_| *words.choose(random).unwrap())).join(" ")
}

pub(super) async fn the_engine_agrees_with_the_definition(settings: ServerBuilder) {
    let server = settings.start().await;
    let (home, random) = (Home::of(&server).await, &mut SmallRng::seed_from_u64(8));
    let mut files = BTreeMap::new();
    for _ in 0..60 {
        let (name, text) = (draw(random, 2), draw(random, 8));
        home.put(&name, text.clone()).await;
        files.insert(name, text);
    }
    home.assert_reconciles().await;
    let mut fruitful = 0;
    for _ in 0..150 {
        let mut typed = String::new();
        for _ in 0..random.random_range(1..=3) {
            let (minus, star) = (random.random_bool(0.35), random.random_bool(0.4));
            let words = draw(random, 2) + if star { "*" } else { "" };
            typed += &format!("{}\"{words}\" ", if minus { "-" } else { "" });
        }
        let query = Query::parse(&typed);
        let expected = files.iter().filter(|(name, text)| matches(name, text, &query));
        let expected = Vec::from_iter(expected.map(|(name, _)| name.as_str()));
        assert_eq!(home.found(&typed).await, expected, "{typed}");
        fruitful += usize::from(!expected.is_empty());
    }
    assert!(fruitful > 50);
}

fn docx(text: &str) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("word/document.xml", zip::write::SimpleFileOptions::default()).unwrap();
    write!(zip, "<p><t>{text}</t></p>").unwrap();
    zip.finish().unwrap().into_inner()
}

pub(super) async fn a_document_is_read_once_its_name_is_right(settings: ServerBuilder) {
    let server = settings.start().await;
    let home = Home::of(&server).await;
    home.put("letter.xlsx", docx("walrus")).await;
    home.assert_reconciles().await;
    assert_eq!(home.found("walrus").await, NOTHING);
    home.commit(json!([{"op": "move", "path": "letter.xlsx", "to": "letter.docx"}])).await;
    home.assert_reconciles().await;
    assert_eq!(home.found("walrus").await, ["letter.docx"]);
}

pub(super) async fn documents_that_inflate_are_all_found(settings: ServerBuilder) {
    let server = settings.start().await;
    let home = Home::of(&server).await;
    home.put("first.docx", docx(&format!("walrus{}", " ".repeat(3 << 20)))).await;
    let chunks = home.entry("first.docx").await["chunks"].clone();
    let copy = |n| json!({"op": "put", "path": format!("{n}.docx"), "chunks": chunks});
    home.commit((0..5).map(copy).collect()).await;
    home.assert_reconciles().await;
    assert_eq!(home.found("walrus").await.len(), 6);
}
