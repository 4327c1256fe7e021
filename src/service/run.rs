//! Committing a plan, a batch at a time. A step that is refused is noted and left out, and so is each
//! that counted on it.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use tidemark_protocol::wire::{
    ChangeCounts, Kind, Operation, PathFailure, PlanResult, PlannedChange,
};
use tidemark_protocol::{Code, Cursor, Problem, limits};
use tidemark_storage::namespace::Planned;

use super::{Access, Result};

const LISTED_FAILURES: usize = 1000;

/// For each batch. Its ops can be repeated, so a change of leader need not end the whole.
const RETRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Run<'a> {
    access: &'a Access,
    device: Option<String>,
    /// Some commit may have landed.
    pub(super) has_begun: bool,
    pub(super) counts: ChangeCounts,
    pub(super) file_count: u64,
    pub(super) size: u64,
    /// Its failures are those of the last plan.
    pub(super) result: PlanResult,
    refused_folders: HashSet<String>,
}

impl<'a> Run<'a> {
    pub(super) fn new(access: &'a Access, device: Option<String>, cursor: Cursor) -> Self {
        let (has_begun, counts, file_count, size, refused_folders) = Default::default();
        let result = PlanResult { failed: 0, failures: Vec::new(), cursor };
        Self { access, device, has_begun, counts, file_count, size, result, refused_folders }
    }

    pub(super) async fn carry_out(&mut self, steps: Vec<Planned>) -> Result<()> {
        (self.result.failed, self.result.failures, self.refused_folders) = Default::default();
        let (mut rest, mut width, mut retries) = (VecDeque::from(steps), limits::COMMIT_OPS, 0);
        while let Some(batch) = self.next_batch(&mut rest, width) {
            let (steps, device) = (batch.clone(), self.device.clone());
            let problem =
                match self.access.submit(0, move |asker| asker.planned(steps, device)).await {
                    Ok(done) => {
                        (self.has_begun, retries) = (true, 0);
                        self.result.cursor = self.access.committed(done)?.cursor;
                        batch
                            .iter()
                            .flat_map(|step| &step.change)
                            .for_each(|change| self.count(change));
                        continue;
                    }
                    Err(problem) => problem,
                };
            self.has_begun |= problem.code == Code::OutcomeUnknown;
            let mut batch: Vec<_> = batch.into_iter().map(Some).collect();
            match problem.code {
                Code::TooLarge if batch.len() > 1 => width = batch.len() / 2,
                _ if !problem.failures.is_empty() => {
                    for failure in problem.failures {
                        self.set_aside(batch[failure.index].take(), failure.code, failure.detail);
                    }
                }
                _ if problem.status == 503 && retries < RETRIES => {
                    retries += 1;
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                _ => return Err(problem),
            }
            batch.into_iter().rev().flatten().for_each(|step| rest.push_front(step));
        }
        Ok(())
    }

    fn next_batch(&mut self, rest: &mut VecDeque<Planned>, width: usize) -> Option<Vec<Planned>> {
        let mut batch = Vec::new();
        while batch.len() < width
            && let Some(step) = rest.pop_front()
        {
            if self.result.failed > 0 && step.depends_on(&self.refused_folders) {
                self.set_aside(
                    Some(step),
                    Code::Conflict,
                    "it waits on a change that was refused".into(),
                );
            } else {
                batch.push(step);
            }
        }
        Some(batch).filter(|batch| !batch.is_empty())
    }

    fn set_aside(&mut self, step: Option<Planned>, code: Code, detail: String) {
        let Some(PlannedChange { path, kind, .. }) = step.and_then(|step| step.change) else {
            return;
        };
        self.refused_folders.extend((kind == Kind::Folder).then(|| path.clone()));
        self.result.failed += 1;
        if self.result.failures.len() < LISTED_FAILURES {
            self.result.failures.push(PathFailure { path, code, detail });
        }
    }

    pub(super) fn count(&mut self, change: &PlannedChange) {
        *match change.operation {
            Operation::Create => &mut self.counts.created,
            Operation::Update | Operation::Album => &mut self.counts.updated,
            Operation::Move => &mut self.counts.moved,
            Operation::Delete => &mut self.counts.deleted,
            Operation::Restore => &mut self.counts.restored,
        } += 1;
        self.file_count += u64::from(change.kind != Kind::Folder);
        self.size += change.size;
    }

    /// Most codes say that nothing was done.
    pub(super) fn cut_short(&self, problem: Problem, advice: &str) -> Problem {
        let detail = format!("it stopped partway ({}); {advice}", problem.detail);
        if self.has_begun { Problem::new(Code::OutcomeUnknown, detail) } else { problem }
    }
}
