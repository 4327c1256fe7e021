//! Change records, against the states that they must lead through.

use std::cell::Cell;
use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use tidemark_protocol::wire::{Record, Row};
use tidemark_protocol::{Cursor, EntryId, Seq};

use super::properties::{check, draws, states};
use super::{Fixture, NAMESPACE, put};
use crate::namespace::{Capture, Detail};

type Table = BTreeMap<EntryId, Row>;

/// A path goes out of date when a folder above it moves.
fn pathless(row: Row) -> Row {
    Row { path: String::new(), ..row }
}

impl Fixture {
    fn table(&self) -> Table {
        let rows = self.reader().rows(Seq(0), usize::MAX).unwrap().rows;
        rows.into_iter().map(|(id, row)| (id, pathless(row))).collect()
    }

    /// Each page's cursor goes through text, as an outside consumer's does.
    fn records(&self, from: Cursor, limit: usize) -> Vec<Record> {
        let (mut records, mut next) = (Vec::new(), Capture::from(from));
        while next != self.reader().cursor().into() {
            let page = self.reader().capture(next, limit, Detail::Full).unwrap();
            assert!((1..=limit).contains(&page.records.len()));
            records.extend(page.records);
            next = page.next.to_string().parse().unwrap();
        }
        records
    }
}

#[test]
fn records_lead_from_each_state_to_the_next_however_late_and_in_whatever_pages() {
    let expanded = Cell::new(0);
    check(200, (draws(), 1..5usize), |(commits, limit)| {
        let states = states(commits);
        let last = &states[states.len() - 1];
        let records = last.records(Cursor::start(NAMESPACE), limit);
        assert_eq!(records, last.records(Cursor::start(NAMESPACE), 1000));
        let mut table = Table::new();
        for record in records {
            expanded.update(|count| count + usize::from(record.position.index > 1));
            assert_eq!(table.remove(&record.entity_id), record.before.map(pathless));
            table.extend(record.after.map(|row| (record.entity_id, pathless(row))));
            if let Some(end) = record.transaction_end {
                let state = states.iter().find(|it| it.reader().cursor().to_string() == end);
                assert_eq!(table, state.unwrap().table());
            }
        }
        assert_eq!(table, last.table());
    });
    assert!(expanded.get() > 50, "{expanded:?}");
}

#[test]
fn rows_read_while_writes_go_on_and_then_the_stream_give_the_state() {
    check(200, (draws(), any::<Index>()), |(commits, pick)| {
        let states = states(commits);
        let (during, last) = (&states[pick.index(states.len())..], &states[states.len() - 1]);
        let mut sink: BTreeMap<EntryId, (Seq, Option<Row>)> = BTreeMap::new();
        let (mut views, mut next) = (during.iter(), Some(Seq(0)));
        while let Some(from) = next {
            let page = views.next().unwrap_or(last).reader().rows(from, 2).unwrap();
            sink.extend(page.rows.into_iter().map(|(id, row)| (id, (page.head.seq, Some(row)))));
            next = page.next;
        }
        for Record { entity_id, position, after, .. } in
            last.records(during[0].reader().cursor(), 9)
        {
            if sink.get(&entity_id).is_none_or(|(seq, _)| *seq <= position.seq) {
                sink.insert(entity_id, (position.seq, after));
            }
        }
        let table = sink.into_iter().filter_map(|(id, (_, row))| Some((id, pathless(row?))));
        assert_eq!(table.collect::<Table>(), last.table());
    });
}

#[test]
fn a_wide_folder_expands_whole_after_it_has_changed_again() {
    let mut fixture = Fixture::new();
    let puts: Vec<_> =
        (0..700).map(|number| put(&format!("dir/{number}"), "a", Value::Null)).collect();
    let cursor = fixture.commit(json!({"ops": puts})).unwrap().cursor;
    fixture.op(json!({"op": "delete", "path": "dir"})).unwrap();
    let out = |number| json!({"op": "restore", "path": format!("dir/{number}"), "to": format!("{number}")});
    fixture.commit(json!({"ops": (0..300).map(out).collect::<Value>()})).unwrap();
    let deleted = fixture.records(cursor, 290).into_iter().filter_map(|record| record.before);
    let mut paths: Vec<_> =
        (0..700).map(|number| format!("dir/{number}")).chain(["dir".into()]).collect();
    paths.sort();
    assert_eq!(Vec::from_iter(deleted.map(|row| row.path)), paths);
}
