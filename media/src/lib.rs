//! Looks inside photos and videos: when they were taken, their size as displayed, and thumbnails.
//!
//! Nothing here does I/O on a file. The caller holds an [`Excerpt`] of it, and adds each range that
//! [`probe`] or [`thumbnails`] asks for. A result depends on the file's bytes alone: not on how they
//! were cut, nor on the machine's clock or zone. A server calls both through [`child`].

pub mod child;
mod date;
mod excerpt;
mod formats;
mod name;
mod orientation;
mod pixels;
mod reader;
pub mod takeout;
mod thumbnail;

use serde::{Deserialize, Serialize};

pub use date::{DateTag, Taken};
pub use excerpt::{Excerpt, Step};
pub use name::{Kind, date_in_name};
pub use reader::{HEAD_BYTES, PROBE_BYTES, PROBE_STEPS};
pub use thumbnail::{
    PICTURE_BYTES, PICTURE_PIXELS, THUMBNAIL_STEPS, Unreadable, placeholder, thumbnails,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// As displayed; 0 if unknown.
    pub width: u32,
    pub height: u32,
    /// Exif's number from 1 to 8, whatever the format; 0 if nothing could be read. The size and
    /// the thumbnails already allow for it.
    pub orientation: u8,
    pub taken: Option<(Taken, DateTag)>,
    pub duration_ms: Option<u64>,
    /// A thumbnail can be made, unless the picture's data turns out to be damaged.
    pub has_preview: bool,
}

/// Knows the format by its signature. A damaged or unknown file gives whatever could be read.
pub fn probe(excerpt: &Excerpt) -> Step<Facts> {
    formats::survey(excerpt).map(|found| found.facts())
}
