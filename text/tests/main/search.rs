use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tidemark_text::{Flat, MAX_TOKEN_BYTES, Query, Tokenizer, matches, snippet};

fn flat(text: &str) -> Flat {
    let mut flat = Flat::default();
    Tokenizer::default().flatten(text, &mut flat);
    flat
}

#[test]
fn tokens_are_pinned() {
    let Flat { words, parts } = flat("Q3_salesReport HTTPServer PDFs 0xaB IMG2024 東京 Café Йод");
    assert_eq!(words, "q3 salesreport httpserver pdfs 0xab img2024 東 京 cafe йод ");
    assert_eq!(parts, "q3 sales report _ http server _ img 2024 _ ");
    for letter in ["a", "я"] {
        assert_eq!(flat(&letter.repeat(1000)).words.len(), MAX_TOKEN_BYTES + 1);
    }
}

#[test]
fn queries_find_what_they_should_and_no_more() {
    // A text, the queries that find it, and those that do not.
    let cases = [
        ("Q3_salesReport", "q3|sales report|SALESREPORT|q3_salesreport|\"sales report\"", "sale"),
        ("a new iPhone case", "iphone|\"new iphone case\"|“new iph*”|\"new iph\"*", "\"new case"),
        ("iphone getSalesReport fooBar", "iPhone|salesReport", "\"report foo\""),
        ("Straße Łódź ＡＢＣ ﬁn Acme™", "STRASSE|lodz|abc|fin|acme", "strase"),
        ("Ёлка мой достопримечательность", "елка|МОИ\u{306}|достопримечательность", "мои"),
        ("हिन्दी किताब", "किताब|हिन्*", "कताब|कातिब|हि"),
        ("東京都のｶﾞｲﾄﾞ2024年", "京|京都|ガイド|「都のガ」|2024", "都京|カイト"),
        ("서울에서 ภาษาไทยง่าย", "서울|ไทย|ง่าย", "서우|งาย"),
        ("red 27\" fox --force", "red -dog|-dog|27\" red|--force|type:txt|type:Text", "red -fox"),
        ("size big", "size:big|-type:pdf", "|*|\"\"|🎉|type:pdf|after:soon|-type:.TXT"),
    ];
    for (text, found, missed) in cases {
        for (queries, expected) in [(found, true), (missed, false)] {
            for typed in queries.split('|') {
                assert_eq!(matches("n.txt", text, &Query::parse(typed)), expected, "{typed}");
            }
        }
    }
}

#[test]
fn filters_narrow_each_other() {
    let query =
        Query::parse("in:\"/My Files/a/\" after:1970-01-02 before:1971 size:>1kB SIZE:<=2MiB");
    assert_eq!(query.required, []);
    assert_eq!(query.filters.folders, ["My Files/a"]);
    assert_eq!(query.filters.modified_ms, Some(86_400_000..=365 * 86_400_000 - 1));
    assert_eq!(query.filters.size_bytes, Some(1001..=2 << 20));
    assert_eq!(Query::parse("after:01/02/2024").filters.modified_ms, None);
}

#[test]
fn a_long_query_is_cut_to_its_limits() {
    assert_eq!(Query::parse(&"word ".repeat(5000)).required.len(), 32);
    let query = Query::parse(&"字".repeat(5000));
    assert_eq!(query.required[0].alternatives[0].pattern.terms().len(), 64);
}

#[test]
fn a_snippet_shows_the_place_with_most_clauses() {
    let filler = "concatenated filler\n".repeat(5000);
    let text = format!("Zoë cat {filler} the CAT\r\n\t\x1b and myDog {filler} Москва 東京都 Café");
    let cases: [(_, &[_]); 6] = [
        ("cat dog", &["CAT", "Dog"]),
        ("москв*", &["Москва"]),
        ("京都", &["京都"]),
        ("café", &["Café"]),
        ("zoe", &["Zoë"]),
        ("absent", &[]),
    ];
    for (typed, expected) in cases {
        let found = snippet(&text, &Query::parse(typed), 60);
        let shown: Vec<_> = found.highlights.iter().map(|at| &found.text[at.clone()]).collect();
        assert_eq!(shown, expected, "{found:?}");
    }
    assert!(snippet(&text, &Query::parse("dog"), 80).text.contains("the CAT and myDog"));
}

const TEXT: &str = "([a-cA-C0-2_ \"*:-]|[éЙёßİǅｶﾞガ한ㅏक़ि्ำ½ﷺ\u{301}\u{323}\u{ad}\n]|\\PC){0,40}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn unicode_form_and_ascii_case_do_not_change_words(text in TEXT) {
        let text = text.replace(['™', '℠'], "");
        let decomposed = DecomposingNormalizerBorrowed::new_nfkd().normalize(&text);
        let composed = ComposingNormalizerBorrowed::new_nfc().normalize(&text);
        for other in [&*decomposed, &*composed, &text.to_ascii_uppercase()] {
            prop_assert_eq!(flat(other).words, flat(&text).words);
        }
    }

    #[test]
    fn the_ascii_path_agrees_with_the_general_one(text in "[abxsAB01_ ]{0,40}") {
        prop_assert_eq!(flat(&text), flat(&text.replace(' ', "\u{a0}")));
    }

    #[test]
    fn any_query_travels_and_gives_a_sound_snippet(typed in TEXT, text in TEXT, max in 0..50_usize) {
        let (query, config) = (Query::parse(&typed), bincode::config::standard());
        let bytes = bincode::serde::encode_to_vec(&query, config)?;
        prop_assert_eq!(&bincode::serde::decode_from_slice::<Query, _>(&bytes, config)?.0, &query);
        let found = snippet(&format!("{text} {typed}"), &query, max);
        prop_assert!(found.text.chars().count() <= max && !found.text.contains(char::is_control));
        prop_assert!(found.highlights.iter().all(|at| found.text.get(at.clone()).is_some()));
    }
}
