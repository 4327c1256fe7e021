//! Bytes that are text already. Any prefix of a file decodes to a prefix of its text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use super::Output;

/// Leaves out a log's colour codes, whose last letter would stick to the word that follows.
pub(super) fn read(bytes: &[u8], output: &mut Output) {
    let text = decode(bytes, None);
    let mut start = 0;
    for code in memchr::memmem::find_iter(text.as_bytes(), "\x1b[") {
        output.push(&text[start..code]);
        let rest = text[code + 2..].trim_start_matches(|c| matches!(c, '0'..='?'));
        let rest = rest.strip_prefix(|c: char| c.is_ascii_alphabetic()).unwrap_or(rest);
        start = text.len() - rest.len();
    }
    output.push(&text[start..]);
}

/// Text has at most one stray NUL and few other control characters, once a byte-order mark has had its say.
pub(super) fn is_text(head: &[u8]) -> bool {
    let head = match Encoding::for_bom(head) {
        Some(_) => Cow::Owned(decode(head, None).into_owned().into_bytes()),
        None => Cow::Borrowed(head),
    };
    // Bell to carriage return, and escape, all occur in logs.
    let controls = head.iter().filter(|byte| matches!(byte, 0..=6 | 14..=26 | 28..=31)).count();
    memchr::memchr_iter(0, &head).nth(1).is_none() && controls <= 1 + head.len() / 32
}

/// By the byte-order mark, else as declared, else as UTF-8, or Windows-1252 if it is not that.
pub(super) fn decode<'a>(bytes: &'a [u8], declared: Option<&'static Encoding>) -> Cow<'a, str> {
    let (encoding, bytes) = match (Encoding::for_bom(bytes), declared) {
        (Some((encoding, mark)), _) => (encoding, &bytes[mark..]),
        (None, Some(encoding)) => (encoding, bytes),
        (None, None) => match str::from_utf8(bytes) {
            Ok(text) => return Cow::Borrowed(text),
            Err(_) if is_mostly_utf8(bytes) => (UTF_8, bytes),
            Err(_) => (WINDOWS_1252, bytes),
        },
    };
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let capacity = decoder.max_utf8_buffer_length(bytes.len()).expect("the bytes fit in memory");
    let mut text = String::with_capacity(capacity);
    // Told that more may follow, the decoder holds back a character that was cut short.
    let _ = decoder.decode_to_string(bytes, &mut text, false);
    Cow::Owned(text)
}

/// A stray byte, or a cut through the last character, must not garble all the other characters.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let (mut good, mut bad) = (0, 0);
    let mut chunks = bytes.utf8_chunks().peekable();
    while let Some(chunk) = chunks.next() {
        good += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        bad += usize::from(chunks.peek().is_some());
    }
    good >= bad
}
