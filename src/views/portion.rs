//! Cuts a page down to one step's work. Otherwise a page of large files could keep every other
//! namespace waiting for an hour, and one passing error would undo all of it.

use tidemark_protocol::wire::Row;
use tidemark_storage::namespace::{Captured, Rows};

const STEP_BYTES: u64 = 64 << 20;

/// The most that one file counts for, so that a step never reads a whole page for just a few.
const FILE_BYTES: u64 = 1 << 20;

pub(super) fn of_rows(page: &mut Rows) {
    let count = affordable(page.rows.iter().map(|(_, row)| Some(row)));
    page.next = page.rows.get(count).map(|(id, _)| id.seq).or(page.next);
    page.rows.truncate(count);
}

/// Only at the end of a transaction.
pub(super) fn of_records(page: &mut Captured) {
    let count = affordable(page.records.iter().map(|record| record.after.as_ref()));
    let end = (count.max(1)..=page.records.len()).find_map(|count| {
        Some((count, page.records[count - 1].transaction_end.as_ref()?.parse().ok()?))
    });
    if let Some((count, next)) = end {
        page.records.truncate(count);
        page.next = next;
    }
}

/// At least one, if there are any.
fn affordable<'a>(rows: impl Iterator<Item = Option<&'a Row>>) -> usize {
    let mut bytes = 0;
    let fitting = rows.take_while(|row| {
        let has_room = bytes < STEP_BYTES;
        bytes += row.map_or(0, |row| row.size.min(FILE_BYTES));
        has_room
    });
    fitting.count()
}
