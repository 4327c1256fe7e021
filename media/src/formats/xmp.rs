//! Dates in XMP. Writers keep to the usual prefixes, so a search for the name is enough.

use memchr::memmem;

use super::Found;
use crate::reader::{Parsed, Span};
use crate::{DateTag, Taken};

/// An edit history can run to megabytes.
const SEARCHED_BYTES: u64 = 256 << 10;
const DATES: [(DateTag, &str); 4] = [
    (DateTag::XmpOriginal, "exif:DateTimeOriginal"),
    (DateTag::Created, "xmp:CreateDate"),
    (DateTag::Created, "xap:CreateDate"),
    (DateTag::Created, "photoshop:DateCreated"),
];

pub(super) fn read(packet: Span, found: &mut Found) -> Parsed {
    let packet = packet.first(SEARCHED_BYTES).bytes()?;
    for (tag, name) in DATES {
        let Some(at) = memmem::find(packet, name.as_bytes()) else { continue };
        if let [b'=', b'"' | b'\'', value @ ..] | [b'>', value @ ..] = &packet[at + name.len()..] {
            found.offer(tag, Taken::parse(value));
        }
    }
    Ok(())
}
