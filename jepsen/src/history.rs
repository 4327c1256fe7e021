//! What was asked and answered, and when.
//!
//! A workload keeps the typed [`Op`]s of one round for its checker. The [`History`] streams every
//! event of the run to disk in Jepsen's form, and keeps only totals.

mod edn;

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};
use tidemark_client::Error;
use tidemark_protocol::Code;

use crate::report::Plot;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Outcome<R> {
    Ok(R),
    /// The service judged the request against its state, and did nothing.
    Refused(Code),
    /// Nothing was done, and nothing was learned.
    Failed(String),
    /// It may have taken effect, or may yet.
    Unknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Answered,
    Failed,
    Unknown,
}

impl<R> From<Result<R, Error>> for Outcome<R> {
    fn from(result: Result<R, Error>) -> Self {
        let error = match result {
            Ok(reply) => return Self::Ok(reply),
            Err(error) => error,
        };
        match error.code() {
            _ if error.is_outcome_unknown() => Self::Unknown(error.to_string()),
            Some(code) if !error.is_retryable() => Self::Refused(code),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl<R> Outcome<R> {
    pub(crate) fn ok(&self) -> Option<&R> {
        match self {
            Self::Ok(reply) => Some(reply),
            _ => None,
        }
    }

    pub(crate) fn may_have_acted(&self) -> bool {
        matches!(self, Self::Ok(_) | Self::Unknown(_))
    }

    pub(crate) fn class(&self) -> Class {
        match self {
            Self::Ok(_) | Self::Refused(_) => Class::Answered,
            Self::Failed(_) => Class::Failed,
            Self::Unknown(_) => Class::Unknown,
        }
    }
}

/// One attempt at one node. Times count from the start of the run.
#[derive(Clone, Debug)]
pub(crate) struct Op<C, R> {
    /// Of its invocation in the history's files.
    pub index: u64,
    pub began: Duration,
    pub ended: Duration,
    pub call: C,
    pub outcome: Outcome<R>,
}

/// A workload's ops, in the order that they ended.
pub(crate) type Log<C, R> = RefCell<Vec<Op<C, R>>>;

/// Who makes a call. After an unknown outcome an actor goes on as a new process, as in Jepsen.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Source {
    pub workload: &'static str,
    pub process: u64,
    pub node: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub ok: u64,
    pub refused: u64,
    pub failed: u64,
    pub unknown: u64,
}

/// By workload and kind of call.
pub(crate) type Tallies = BTreeMap<(&'static str, String), Tally>;

/// By workload.
pub(crate) fn successes(tallies: &Tallies) -> BTreeMap<&'static str, u64> {
    let mut sums = BTreeMap::new();
    for ((workload, _), tally) in tallies {
        *sums.entry(*workload).or_default() += tally.ok;
    }
    sums
}

pub(crate) struct History {
    start: Instant,
    files: RefCell<Files>,
    processes: Cell<u64>,
    tallies: RefCell<Tallies>,
    pub plot: RefCell<Plot>,
}

struct Files {
    json: BufWriter<File>,
    edn: BufWriter<File>,
    events: u64,
    health: io::Result<()>,
}

impl History {
    pub(crate) fn create(folder: &Path, length: Duration) -> io::Result<Self> {
        let create = |name| File::create(folder.join(name)).map(BufWriter::new);
        let (json, edn) = (create("history.jsonl")?, create("history.edn")?);
        Ok(Self {
            start: Instant::now(),
            files: RefCell::new(Files { json, edn, events: 0, health: Ok(()) }),
            processes: Cell::new(0),
            tallies: RefCell::default(),
            plot: RefCell::new(Plot::new(length)),
        })
    }

    pub(crate) fn now(&self) -> Duration {
        self.start.elapsed()
    }

    pub(crate) fn new_process(&self) -> u64 {
        self.processes.replace(self.processes.get() + 1)
    }

    pub(crate) fn tallies(&self) -> Ref<'_, Tallies> {
        self.tallies.borrow()
    }

    /// `call` must serialise as `{"f", "value"}`.
    pub(crate) async fn record<C: Serialize, R: Serialize>(
        &self,
        source: Source,
        call: C,
        request: impl Future<Output = Result<R, Error>>,
    ) -> Op<C, R> {
        let [described, mut event] = [json!(call), json!(source)];
        (event["f"], event["value"]) = (described["f"].clone(), described["value"].clone());
        let began = self.now();
        let index = self.write("invoke", began, event.clone());
        let outcome = Outcome::from(request.await);
        let ended = self.now();

        let f = described["f"].as_str().unwrap_or_default().to_owned();
        let mut tallies = self.tallies.borrow_mut();
        let tally = tallies.entry((source.workload, f)).or_default();
        let (kind, field, detail, count) = match &outcome {
            Outcome::Ok(reply) => ("ok", "reply", json!(reply), &mut tally.ok),
            Outcome::Refused(code) => ("fail", "error", json!(code), &mut tally.refused),
            Outcome::Failed(why) => ("fail", "error", json!(why), &mut tally.failed),
            Outcome::Unknown(why) => ("info", "error", json!(why), &mut tally.unknown),
        };
        *count += 1;
        event[field] = detail;
        self.write(kind, ended, event);
        self.plot.borrow_mut().add_op(began, ended - began, outcome.class());
        Op { index, began, ended, call, outcome }
    }

    /// `verb` is `start` or `stop`.
    pub(crate) fn record_fault(&self, verb: &str, fault: impl std::fmt::Display, detail: &str) {
        let event = json!({"process": "nemesis", "f": format!("{verb}-{fault}"), "value": detail});
        self.write("info", self.now(), event);
    }

    /// Also reports any write that has failed.
    pub(crate) fn flush(&self) -> io::Result<()> {
        let files = &mut *self.files.borrow_mut();
        std::mem::replace(&mut files.health, Ok(()))?;
        files.json.flush().and(files.edn.flush())
    }

    fn write(&self, kind: &str, time: Duration, mut event: Value) -> u64 {
        let files = &mut *self.files.borrow_mut();
        let index = files.events;
        files.events += 1;
        (event["index"], event["type"]) = (index.into(), kind.into());
        event["time"] = json!(time.as_nanos());
        if files.health.is_ok() {
            files.health = writeln!(files.json, "{event}")
                .and_then(|()| writeln!(files.edn, "{}", edn::event(&event)));
        }
        index
    }
}

#[cfg(test)]
pub(crate) fn op<C, R>(span: std::ops::Range<u64>, call: C, outcome: Outcome<R>) -> Op<C, R> {
    let [began, ended] = [span.start, span.end].map(Duration::from_millis);
    Op { index: span.start, began, ended, call, outcome }
}
