//! The eight ways to turn and mirror a picture.

/// Width and height.
pub(crate) type Size = (u32, u32);

/// What takes the stored pixels to the displayed ones: first the transposition, then the flips.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Orientation {
    pub(crate) transposes: bool,
    pub(crate) flips_x: bool,
    pub(crate) flips_y: bool,
}

impl Orientation {
    /// Any number but 2 to 8 means upright.
    pub(crate) fn from_exif(number: u32) -> Self {
        Self {
            transposes: matches!(number, 5..=8),
            flips_x: matches!(number, 2 | 3 | 6 | 7),
            flips_y: matches!(number, 3 | 4 | 7 | 8),
        }
    }

    pub(crate) fn exif(self) -> u8 {
        (1..=8).find(|&number| Self::from_exif(number.into()) == self).unwrap_or(1)
    }

    pub(crate) fn then(self, next: Self) -> Self {
        let (x, y) = next.apply((self.flips_x, self.flips_y));
        Self {
            transposes: self.transposes ^ next.transposes,
            flips_x: x ^ next.flips_x,
            flips_y: y ^ next.flips_y,
        }
    }

    /// A size, or any other pair along the two axes, as displayed.
    pub(crate) fn apply<T>(self, (x, y): (T, T)) -> (T, T) {
        if self.transposes { (y, x) } else { (x, y) }
    }
}
