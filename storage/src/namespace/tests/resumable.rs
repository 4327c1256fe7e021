//! A resumable upload that is longer than a page of its manifest.

use std::time::Duration;

use tidemark_protocol::{Code, SessionId, manifest_hash, wire};

use super::{Action, Chunk, Done, Fixture, Reply, asker, chunk, code, placement};
use crate::namespace::{Progress, Retention, Stretch, Trimming};

impl Fixture {
    pub(super) fn open_resumable(&mut self, size: u64) -> SessionId {
        let put = wire::Put { path: Some("resumed".into()), ..Default::default() };
        match self.run(asker().open_resumable(put, Progress::new(size, "k".into())).unwrap()) {
            Ok(Done::Opened(id)) => id,
            other => panic!("{other:?}"),
        }
    }

    pub(super) fn append(&mut self, id: SessionId, offset: u64, cut: &[Chunk]) -> Reply {
        let placements = cut.iter().map(|chunk| placement(*chunk, 2)).collect();
        self.run(asker().append(Stretch {
            id,
            offset,
            cut: cut.into(),
            uncut: Vec::new(),
            placements,
        }))
    }
}

#[test]
fn its_pages_are_spared_and_become_those_of_the_file() {
    let mut fixture = Fixture::new();
    let chunks = Vec::from_iter((0..2500).map(|index| chunk(&format!("{index:04}"))));
    let id = fixture.open_resumable(10_000);
    for (index, cut) in chunks[..2450].chunks(50).enumerate() {
        assert_eq!(fixture.append(id, index as u64 * 200, cut), Ok(Done::Nothing));
    }
    assert_eq!(code(fixture.append(id, 0, &chunks[..1])), Code::Conflict);

    let [history, uploads, grace, consumer_hold] = [Duration::ZERO; 4];
    let retention = Retention {
        history,
        uploads,
        grace,
        events: 0,
        trimming: Trimming::Retention,
        consumer_hold,
    };
    fixture.stamp.time_ms += 1;
    fixture.apply(Action::BeginCycle { grace }).unwrap();
    let mut chores = Vec::new();
    let mut plan = |chore| {
        chores.push(chore);
        Ok(())
    };
    fixture.reader().census(&retention, &mut plan).unwrap();
    let terms = fixture.reader().terms(&retention);
    let Ok(Done::Tidied(counts)) = fixture.apply(Action::Tidy(terms, chores)) else { panic!() };
    assert_eq!(counts.chunks_deleted, 3, "only those that the fixture began with");

    assert!(matches!(fixture.append(id, 9800, &chunks[2450..]), Ok(Done::Committed(_))));
    let version = fixture.snapshot().remove(0).version.unwrap();
    assert_eq!(version.manifest_hash, manifest_hash(&chunks));
    let head = fixture.reader().head;
    assert_eq!((head.staged_chunks, head.open_sessions), (0, 0));
    assert_eq!(fixture.reader().check().unwrap().inconsistencies, [""; 0]);
}
