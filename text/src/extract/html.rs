//! The text that a browser would show.

use encoding_rs::Encoding;
use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

use super::{Format, Output, plain};

/// Tags that may stand in the middle of a word. Any other ends one.
const INLINE: &str = "a abbr b bdi bdo big cite code data del dfn em font i ins kbd mark nobr q \
                      ruby s samp small span strike strong sub time tt u var wbr";

pub(super) fn read(bytes: &[u8], output: &mut Output) {
    let html = plain::decode(bytes, declared_encoding(bytes));
    let mut hidden = false;
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| {
        match event {
            CallbackEvent::OpenStartTag { name } | CallbackEvent::EndTag { name } => {
                hidden = matches!(event, CallbackEvent::OpenStartTag { .. })
                    && matches!(name, b"script" | b"style" | b"iframe" | b"noscript" | b"noembed");
                if !INLINE.split(' ').any(|inline| inline.as_bytes() == name) {
                    output.separate();
                }
            }
            CallbackEvent::String { value } if !hidden => {
                output.push(&String::from_utf8_lossy(value));
            }
            _ => {}
        }
        output.is_full.then_some(())
    });
    emitter.naively_switch_states(true);
    // It yields only once the output is full.
    Tokenizer::new_with_emitter(&*html, emitter).next();
}

/// From either form of `<meta>`, or an XML declaration.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(Format::HEAD_BYTES)]);
    let head = head.to_ascii_lowercase();
    let mut tags = head.split('<').filter(|tag| tag.starts_with("meta") || tag.starts_with("?xml"));
    tags.find_map(|tag| {
        let (_, value) = tag.split_once("charset").or_else(|| tag.split_once("encoding"))?;
        let mut labels =
            value.trim_start_matches(['=', ' ', '"', '\'']).split(['"', '\'', ' ', ';', '/', '>']);
        // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        Encoding::for_label_no_replacement(labels.next()?.as_bytes()).map(Encoding::output_encoding)
    })
}
