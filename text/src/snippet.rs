//! A short piece of a text around the place where it best fits a query.
//!
//! Tokenizing a long text would take too long. A substring search proposes places, and only the
//! excerpts around them are tokenized, so a highlight is always a true match.

use std::ops::Range;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use crate::matching::Tokens;
use crate::{Clause, Query};

/// The clauses that are searched for. All of them are highlighted.
const MAX_SOUGHT_CLAUSES: usize = 4;
const MAX_EXCERPTS_PER_SPELLING: usize = 16;
/// How far a match is sought whose accents or Unicode form the substring search cannot guess.
const THOROUGH_BYTES: usize = 32 << 10;
const BLOCK_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snippet {
    /// Plain text on one line, free of control characters. Escape it before it goes into markup.
    pub text: String,
    /// Byte ranges of `text`, in order and apart.
    pub highlights: Vec<Range<usize>>,
}

/// At most `max_chars` characters: the place with the most clauses, or else the text's start.
pub fn snippet(text: &str, query: &Query, max_chars: usize) -> Snippet {
    let around = |at| highlight(excerpt(text, at, max_chars), query);
    let mut best = around(0);
    for clause in query.required.iter().take(MAX_SOUGHT_CLAUSES) {
        for spelling in spellings(clause) {
            let open_ended = clause.alternatives[0].pattern.ends_in_prefix();
            let mut places = places(text, &spelling, open_ended).take(MAX_EXCERPTS_PER_SPELLING);
            while best.0 < query.required.len()
                && let Some(at) = places.next()
            {
                best = std::cmp::max_by_key(around(at), best, |candidate| candidate.0);
            }
        }
    }
    let head = &text[..text.floor_char_boundary(THOROUGH_BYTES)];
    if best.0 == 0 && !query.required.is_empty() && !head.is_ascii() {
        let tokens = Tokens::of(head);
        if let Some(found) = query.required.iter().find_map(|clause| tokens.find(clause).next()) {
            best = around(found.start);
        }
    }
    best.1
}

/// How the clause is likely to be written, with ASCII in lower case: as typed, or its longest word.
fn spellings(clause: &Clause) -> Vec<String> {
    let typed = clause.typed.trim_matches(|c: char| !c.is_alphanumeric());
    let terms = clause.alternatives[0].pattern.terms();
    let longest = terms.iter().max_by_key(|term| term.len()).expect("a pattern has a term");
    let mut spellings = Vec::new();
    for lower in [typed.to_lowercase(), longest.clone()] {
        let (initial, rest) = lower.split_at(lower.ceil_char_boundary(1));
        for mut spelling in [lower.clone(), initial.to_uppercase() + rest, lower.to_uppercase()] {
            spelling.make_ascii_lowercase();
            if !spelling.is_empty() && !spellings.contains(&spelling) {
                spellings.push(spelling);
            }
        }
    }
    spellings
}

/// Where `spelling` occurs in any ASCII case, unless plainly in the middle of a word.
fn places(text: &str, spelling: &str, open_ended: bool) -> impl Iterator<Item = usize> {
    let (bytes, finder) = (text.as_bytes(), Finder::new(spelling));
    let within_word = move |at: usize| {
        matches!(
            bytes.get(at.saturating_sub(1)..=at),
            Some([b'a'..=b'z', b'a'..=b'z'] | [b'0'..=b'9', b'0'..=b'9'])
        )
    };
    (0..bytes.len()).step_by(BLOCK_BYTES).flat_map(move |start| {
        let end = bytes.len().min(start + BLOCK_BYTES + spelling.len() - 1);
        finder
            .find_iter(&bytes[start..end].to_ascii_lowercase())
            .map(|at| start + at)
            .filter(|&at| !within_word(at) && (open_ended || !within_word(at + spelling.len())))
            .take(MAX_EXCERPTS_PER_SPELLING)
            .collect::<Vec<_>>()
    })
}

/// A quarter of it comes before `at`. A word cut at either end is dropped, if there are spaces.
fn excerpt(text: &str, at: usize, max_chars: usize) -> String {
    let mut before = collapse(text[..at].chars().rev(), max_chars / 4);
    before.reverse();
    let after = collapse(text[at..].chars(), max_chars - before.len());
    before.into_iter().chain(after).collect::<String>().trim().to_owned()
}

fn collapse(chars: impl Iterator<Item = char>, max_chars: usize) -> Vec<char> {
    const LONGEST_DROPPED_WORD: usize = 24;
    const MAX_READ_PER_KEPT: usize = 16;
    let mut kept = Vec::new();
    for c in chars.take(max_chars.saturating_mul(MAX_READ_PER_KEPT)) {
        let c = if c.is_whitespace() || c.is_control() { ' ' } else { c };
        if kept.len() == max_chars {
            let mut tail = kept.iter().rev().take(LONGEST_DROPPED_WORD);
            if let Some(cut) = tail.position(|&c| c == ' ').filter(|_| c != ' ') {
                kept.truncate(kept.len() - cut);
            }
            break;
        }
        if c != ' ' || kept.last() != Some(&' ') {
            kept.push(c);
        }
    }
    kept
}

/// The snippet, and how many of the required clauses it shows.
fn highlight(text: String, query: &Query) -> (usize, Snippet) {
    let (mut shown, mut found) = (0, Vec::new());
    let tokens = Tokens::of(&text);
    for clause in &query.required {
        let before = found.len();
        found.extend(tokens.find(clause));
        shown += usize::from(found.len() > before);
    }
    found.sort_by_key(|range| range.start);
    found.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    (shown, Snippet { text, highlights: found })
}
