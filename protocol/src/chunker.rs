//! Content-defined chunking, shared by the client and the server's streaming upload so that they
//! deduplicate against each other. An insertion changes a chunk or two, not all that follow.

use fastcdc::v2020::FastCDC;

pub const MIN_BYTES: usize = 256 << 10;
pub const AVERAGE_BYTES: usize = 1 << 20;
pub const MAX_BYTES: usize = crate::limits::CHUNK_BYTES as usize;

/// The length of the chunk that starts `bytes`, or `None` if more must be read to tell (or nothing
/// is left). `at_end` says that no bytes follow.
///
/// Cut points depend on the content alone, never on how it was split into reads.
pub fn cut(bytes: &[u8], at_end: bool) -> Option<usize> {
    if bytes.is_empty() || (bytes.len() < MAX_BYTES && !at_end) {
        return None;
    }
    Some(FastCDC::new(bytes, MIN_BYTES, AVERAGE_BYTES, MAX_BYTES).cut(0, bytes.len()).1)
}

/// The same where more bytes follow, but also from fewer than a longest chunk's: a cut depends only
/// on what comes before it.
pub fn cut_early(bytes: &[u8]) -> Option<usize> {
    cut(bytes, true).filter(|&length| length < bytes.len() || length == MAX_BYTES)
}

/// The chunks of a whole file.
pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..cut(bytes, true)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        bytes
    }

    /// If these move, every stored file stops deduplicating against its next version.
    #[test]
    fn cut_points_are_pinned() {
        let sizes: Vec<_> = split(&noise(8 << 20)).map(<[u8]>::len).collect();
        assert_eq!(sizes, [1660009, 795372, 1161044, 1398683, 1395912, 1892488, 85100]);
    }

    #[test]
    fn an_insertion_costs_one_chunk() {
        let old = noise(8 << 20);
        let new = [&[7; 100][..], &old].concat();
        let known: Vec<_> = split(&old).collect();
        assert_eq!(split(&new).filter(|chunk| !known.contains(chunk)).count(), 1);
    }

    #[test]
    fn an_early_cut_is_the_one_that_the_whole_file_gets() {
        let whole = noise(8 << 20);
        let mut start = 0;
        for length in split(&whole).map(<[u8]>::len).take(4) {
            for known in [1, MIN_BYTES, MIN_BYTES + 1, length - 1, length] {
                assert_eq!(cut_early(&whole[start..][..known]), None);
            }
            for known in [length + 2, length + 3, 2 * length] {
                assert_eq!(cut_early(&whole[start..][..known]), Some(length));
            }
            start += length;
        }
    }

    #[test]
    fn content_with_no_cut_point_is_cut_at_the_limit() {
        assert_eq!(cut(&vec![0; MAX_BYTES + 1], false), Some(MAX_BYTES));
        assert_eq!(cut(&vec![0; MAX_BYTES - 1], false), None);
    }
}
