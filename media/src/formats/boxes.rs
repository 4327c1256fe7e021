//! The boxes of MP4, MOV and HEIF. A walk reads their headers alone.

use crate::reader::{Parsed, Span, Stop};

pub(super) type Name = [u8; 4];

/// The boxes that remain in a stretch.
pub(super) struct Boxes<'a>(pub(super) Span<'a>);

impl<'a> Boxes<'a> {
    /// The next one's name and body. That of a file which is cut short is shorter than it says.
    pub(super) fn take(&mut self) -> Parsed<Option<(Name, Span<'a>)>> {
        let rest = self.0;
        if rest.len() < 8 {
            return Ok(None);
        }
        let (header, length) = match rest.u32(0)? {
            0 => (8, rest.len()),
            1 => (16, rest.number(8, 8)?),
            length => (8, length.into()),
        };
        let whole = rest.first(length);
        let body = whole.skip(header)?;
        self.0 = rest.skip(whole.len())?;
        Ok(Some((rest.array(4)?, body)))
    }

    /// The body of the next one of that name.
    pub(super) fn find(&mut self, wanted: &Name) -> Parsed<Span<'a>> {
        loop {
            let (name, body) = self.take()?.ok_or(Stop::End)?;
            if name == *wanted {
                return Ok(body);
            }
        }
    }

    pub(super) fn find_uuid(mut self, uuid: u128) -> Parsed<Span<'a>> {
        loop {
            if let Some(body) = self.find(b"uuid")?.after(&uuid.to_be_bytes())? {
                return Ok(body);
            }
        }
    }

    pub(super) fn descend(self, path: &[&Name]) -> Parsed<Span<'a>> {
        path.iter().try_fold(self.0, |parent, name| Boxes(parent).find(name))
    }
}
