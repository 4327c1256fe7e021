//! Text to tokens. No two tokens share a position, so any engine takes them as they are.
//!
//! A text gives two flat sequences, which an engine indexes as two fields, both with positions:
//!
//! | Text | [`Field::Words`] | [`Field::Parts`] |
//! |---|---|---|
//! | `new iPhone` | `new iphone` | `i phone _` |
//! | `Q3_salesReport` | `q3 salesreport` | `q3 sales report _` |
//! | `東京 Café` | `東 京 cafe` | |
//!
//! Tokens are stored in indexes: a change to them calls for a rebuild.

mod letters;

use std::ops::Range;

use icu_normalizer::ComposingNormalizerBorrowed;
use serde::{Deserialize, Serialize};

use letters::Class;

/// A longer word is cut to this, in texts and queries alike.
pub const MAX_TOKEN_BYTES: usize = 128;

/// Follows the parts of each identifier, so that no phrase runs from one into the next.
pub(crate) const GAP: &str = "_";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Field {
    /// Every word. The letter case of the text has no bearing on this sequence.
    Words,
    /// Only the identifiers that have words inside their words, taken apart.
    Parts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub field: Field,
    /// Never empty, and free of whitespace.
    pub text: &'a str,
    /// Counts from 0 in each field, with no holes.
    pub position: usize,
    /// The bytes of the text that it came from.
    pub range: Range<usize>,
}

/// Both sequences of a text, with a space after each token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flat {
    pub words: String,
    pub parts: String,
}

/// Holds buffers only. Keep one for many texts, and nothing is allocated.
#[derive(Clone, Debug, Default)]
pub struct Tokenizer {
    /// The identifier being read: words, and the underscores between them.
    letters: Vec<Letter>,
    spelling: String,
    composed: String,
    positions: [usize; 2],
}

#[derive(Clone, Debug)]
struct Letter {
    folded: char,
    class: Class,
    range: Range<usize>,
}

const LOWER: u8 = 1;
const UPPER: u8 = 2;
const DIGIT: u8 = 4;
const UNDERSCORE: u8 = 8;
const NON_ASCII: u8 = 16;

/// What each byte is, as a bit. ASCII separators have none.
static KINDS: [u8; 256] = {
    let mut kinds = [NON_ASCII; 256];
    let mut byte = 0;
    while byte < 128 {
        kinds[byte] = match Class::of_ascii(byte as u8) {
            Class::Lower => LOWER,
            Class::Upper => UPPER,
            Class::Digit => DIGIT,
            Class::Underscore => UNDERSCORE,
            _ => 0,
        };
        byte += 1;
    }
    kinds
};

impl Tokenizer {
    /// Replaces the contents of `flat` with the tokens of `text`.
    pub fn flatten(&mut self, text: &str, flat: &mut Flat) {
        flat.words.clear();
        flat.parts.clear();
        self.tokenize(text, |token| {
            let sequence = match token.field {
                Field::Words => &mut flat.words,
                Field::Parts => &mut flat.parts,
            };
            sequence.push_str(token.text);
            sequence.push(' ');
        });
    }

    /// Yields the tokens of both fields, those of each field in order.
    pub fn tokenize(&mut self, text: &str, mut emit: impl FnMut(Token<'_>)) {
        self.positions = [0; 2];
        let bytes = text.as_bytes();
        let mut at = 0;
        while let Some(skipped) = bytes[at..].iter().position(|&b| KINDS[usize::from(b)] != 0) {
            let start = at + skipped;
            let mut kinds = 0;
            at = start;
            while let Some(kind @ 1..) = bytes.get(at).map(|&b| KINDS[usize::from(b)]) {
                kinds |= kind;
                at += 1;
            }
            let mixed = !matches!(kinds & !UNDERSCORE, LOWER | UPPER | DIGIT);
            if kinds & NON_ASCII != 0 || mixed && ascii_has_parts(&bytes[start..at]) {
                self.read_letters(&text[start..at], start, &mut emit);
            } else {
                self.read_ascii(&text[start..at], start, kinds, &mut emit);
            }
        }
    }

    /// The fast path: an ASCII identifier with no parts.
    #[inline]
    fn read_ascii(&mut self, run: &str, offset: usize, kinds: u8, emit: &mut impl FnMut(Token)) {
        let mut run = run;
        if kinds & UPPER != 0 {
            self.spelling.clear();
            self.spelling.push_str(run);
            self.spelling.make_ascii_lowercase();
            run = &self.spelling;
        }
        let mut word = |start: usize, end: usize| {
            if start < end {
                let text = &run[start..end.min(start + MAX_TOKEN_BYTES)];
                let position = next_position(&mut self.positions, Field::Words);
                let range = offset + start..offset + end;
                emit(Token { field: Field::Words, text, position, range });
            }
        };
        let mut start = 0;
        if kinds & UNDERSCORE != 0 {
            for (at, _) in run.bytes().enumerate().filter(|&(_, byte)| byte == b'_') {
                word(start, at);
                start = at + 1;
            }
        }
        word(start, run.len());
    }

    fn read_letters(&mut self, run: &str, offset: usize, emit: &mut impl FnMut(Token)) {
        for (at, c) in run.char_indices() {
            let range = offset + at..offset + at + c.len_utf8();
            for &(folded, class) in letters::pieces(c) {
                if class == Class::Accent {
                    if let Some(last) = self.letters.last_mut() {
                        last.folded = letters::with_accent(last.folded, folded);
                        last.range.end = range.end;
                    }
                    continue;
                }
                let after_single = self.letters.first().is_some_and(|l| l.class == Class::Single);
                if matches!(class, Class::Separator | Class::Single)
                    || after_single && class != Class::Mark
                {
                    self.end_identifier(emit);
                }
                if class != Class::Separator {
                    self.letters.push(Letter { folded, class, range: range.clone() });
                }
            }
        }
        self.end_identifier(emit);
    }

    fn end_identifier(&mut self, emit: &mut impl FnMut(Token)) {
        let mut letters = std::mem::take(&mut self.letters);
        let words = || letters.split(|l| l.class == Class::Underscore).filter(|w| !w.is_empty());
        let mut has_parts = false;
        for word in words() {
            self.spell(Field::Words, word, emit);
            has_parts |= part_starts(word, |l| (l.folded, l.class)).next().is_some();
        }
        if has_parts {
            for word in words() {
                let mut start = 0;
                for end in part_starts(word, |l| (l.folded, l.class)).chain([word.len()]) {
                    self.spell(Field::Parts, &word[start..end], emit);
                    start = end;
                }
            }
            let end = letters[letters.len() - 1].range.end;
            let position = next_position(&mut self.positions, Field::Parts);
            emit(Token { field: Field::Parts, text: GAP, position, range: end..end });
        }
        letters.clear();
        self.letters = letters;
    }

    fn spell(&mut self, field: Field, word: &[Letter], emit: &mut impl FnMut(Token)) {
        self.spelling.clear();
        self.spelling.extend(word.iter().take(MAX_TOKEN_BYTES).map(|letter| letter.folded));
        let mut text = &self.spelling;
        if word.iter().any(|letter| letter.class == Class::Mark) {
            self.composed.clear();
            ComposingNormalizerBorrowed::new_nfc()
                .normalize_to(text, &mut self.composed)
                .expect("writing to a string cannot fail");
            text = &self.composed;
        }
        emit(Token {
            field,
            text: &text[..text.floor_char_boundary(MAX_TOKEN_BYTES)],
            position: next_position(&mut self.positions, field),
            range: word[0].range.start..word[word.len() - 1].range.end,
        });
    }
}

#[inline]
fn next_position(positions: &mut [usize; 2], field: Field) -> usize {
    positions[field as usize] += 1;
    positions[field as usize] - 1
}

fn ascii_has_parts(identifier: &[u8]) -> bool {
    let piece = |byte: &u8| (char::from(byte.to_ascii_lowercase()), Class::of_ascii(*byte));
    identifier.split(|&byte| byte == b'_').any(|word| part_starts(word, piece).next().is_some())
}

/// Where a word inside `word` begins. Hexadecimal numbers and encoded data have none inside.
fn part_starts<T>(
    word: &[T],
    piece: impl Fn(&T) -> letters::Piece + Copy,
) -> impl Iterator<Item = usize> {
    use Class::{Digit, Lower, Upper};
    let letter = move |at: usize| word.get(at).map(|item| piece(item).0);
    let class = move |at: usize| word.get(at).map(|item| piece(item).1);
    let opaque = word.len() > MAX_TOKEN_BYTES || (letter(0), letter(1)) == (Some('0'), Some('x'));
    let follow = move |at: usize, count, kind| (at..at + count).all(|at| class(at) == Some(kind));
    let precede = move |at: usize, count, kind| at >= count && follow(at - count, count, kind);
    (1..if opaque { 0 } else { word.len() }).filter(move |&at| {
        match (piece(&word[at - 1]).1, piece(&word[at]).1) {
            (Lower, Upper) => true,
            // `HTTPServer` and `utf8Decoder`, but not the plural in `PDFs`.
            (Upper | Digit, Upper) if follow(at + 1, 1, Lower) => {
                letter(at + 1) != Some('s') || follow(at + 2, 1, Lower)
            }
            // `chapter1` and `IMG2024`, but not `Q3` or `x86`.
            (Lower | Upper, Digit) => precede(at, 3, Lower) || follow(at, 4, Digit),
            (Digit, Lower | Upper) => precede(at, 4, Digit) || follow(at, 3, Lower),
            _ => false,
        }
    })
}
