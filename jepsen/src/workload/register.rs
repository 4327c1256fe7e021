//! Files as compare-and-swap registers, which must be linearizable.
//!
//! Every value is written once, so a version stands for its value. The search grows exponentially
//! with the writes of unknown outcome, so a register is retired after a few of those, or after a
//! hundred or so calls.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use porcupine_rs::{CheckResult, Model, Operation};
use rand::RngExt;
use serde::Serialize;
use tidemark_client::{Client, PutContent};
use tidemark_protocol::wire::OnConflict;
use tidemark_protocol::{Code, NamespaceId, Path, VersionId};

use super::{Actor, Counter, Workload, blame, odd_refusals};
use crate::history::{Log, Op, Outcome};
use crate::service::Service;

const CALLS_PER_REGISTER: u64 = 120;
const UNKNOWN_WRITE_COST: u64 = 15;
const SEARCH_LIMIT: Duration = Duration::from_secs(20);

/// What a read gives if the file holds something that is not a number. No one writes it.
const GARBAGE: u64 = u64::MAX;

/// `None` is for no file.
type Value = Option<u64>;

/// The first field is the register.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "f", content = "value", rename_all = "lowercase")]
enum Call {
    Read(u64),
    Write(u64, u64),
    Cas(u64, Value, u64),
}

pub(super) struct Registers {
    namespace: NamespaceId,
    log: Log<Call, Value>,
    values: Counter,
    spent: Cell<u64>,
    /// The values that each register has shown, in the order that they were seen.
    seen: RefCell<BTreeMap<u64, Vec<(u64, VersionId)>>>,
}

impl Workload for Registers {
    const NAME: &str = "register";

    async fn open(service: &Service, _: &std::path::Path) -> Result<Self> {
        let namespace = service.new_namespace(Self::NAME).await?;
        let (log, values, spent, seen) = Default::default();
        Ok(Self { namespace, log, values, spent, seen })
    }

    async fn step(&self, actor: &mut Actor<'_>) {
        let register = self.spend(1);
        let age = if actor.rng.random_bool(0.7) { 0 } else { actor.rng.random_range(1..5) };
        let recall = |seen: &Vec<_>| seen.iter().nth_back(age).copied();
        let (value, base) = self.seen.borrow().get(&register).and_then(recall).unzip();
        let call = match actor.rng.random_range(0..10) {
            0..5 => return self.read(actor, register).await,
            5..7 => Call::Write(register, self.values.next()),
            _ => Call::Cas(register, value, self.values.next()),
        };
        self.write(actor, call, base).await;
    }

    async fn check(&self, actor: &mut Actor<'_>) -> Result<Vec<String>> {
        for register in 0..=self.spend(0) {
            actor.visit(register as usize);
            self.read(actor, register).await;
        }
        Ok(check(&self.log.borrow()))
    }
}

impl Registers {
    /// Gives the register that is in use.
    fn spend(&self, calls: u64) -> u64 {
        self.spent.replace(self.spent.get() + calls) / CALLS_PER_REGISTER
    }

    fn saw(&self, register: u64, value: u64, version: Option<VersionId>) {
        self.seen.borrow_mut().entry(register).or_default().extend(version.map(|id| (value, id)));
    }

    async fn read(&self, actor: &mut Actor<'_>, register: u64) {
        let request = async |node: &Client| {
            let (version, bytes) =
                match node.get_content(self.namespace, &path(register), None, None).await {
                    Err(error) if error.code() == Some(Code::NotFound) => return Ok(None),
                    found => found?,
                };
            let value = String::from_utf8_lossy(&bytes).parse().unwrap_or(GARBAGE);
            self.saw(register, value, Some(version));
            Ok(Some(value))
        };
        actor.perform(&self.log, Call::Read(register), request).await;
    }

    async fn write(&self, actor: &mut Actor<'_>, call: Call, base: Option<VersionId>) {
        let (register, value, base_version_id, on_conflict) = match call {
            Call::Write(register, value) => (register, value, None, OnConflict::Replace),
            Call::Cas(register, _, value) => (register, value, base, OnConflict::Fail),
            Call::Read(_) => unreachable!("a read is not a write"),
        };
        let request = async |node: &Client| {
            let options = PutContent { base_version_id, on_conflict, ..PutContent::default() };
            let content = value.to_string().into();
            let put = node.put_content(self.namespace, &path(register), content, options).await?;
            self.saw(register, value, put.file_version_id);
            Ok(Some(value))
        };
        if let Outcome::Unknown(_) = actor.perform(&self.log, call, request).await {
            self.spend(UNKNOWN_WRITE_COST);
        }
    }
}

fn path(register: u64) -> Path {
    register.to_string().parse().expect("a number is a path")
}

#[derive(Clone)]
struct Register;

impl Model for Register {
    type State = Value;
    type Op = (Call, Outcome<Value>);
    type Metadata = ();

    fn init() -> Value {
        None
    }

    fn step(&held: &Value, op: &Self::Op) -> (bool, Value) {
        match *op {
            (Call::Read(_), Outcome::Ok(seen)) => (seen == held, held),
            (Call::Read(_), _) => (true, held),
            (Call::Write(_, value), _) => (true, Some(value)),
            (Call::Cas(_, base, _), Outcome::Refused(_)) => (base != held, held),
            (Call::Cas(_, base, _), Outcome::Unknown(_)) if base != held => (true, held),
            (Call::Cas(_, base, value), _) => (base == held, Some(value)),
        }
    }
}

fn check(ops: &[Op<Call, Value>]) -> Vec<String> {
    let mut registers = BTreeMap::<u64, Vec<_>>::new();
    for op in ops {
        match (op.call, &op.outcome) {
            (Call::Read(register), Outcome::Ok(_))
            | (Call::Cas(register, ..), Outcome::Refused(Code::Conflict))
            | (
                Call::Write(register, _) | Call::Cas(register, ..),
                Outcome::Ok(_) | Outcome::Unknown(_),
            ) => registers.entry(register).or_default().push(op),
            _ => {}
        }
    }
    let complaint = |(register, ops): (&u64, &Vec<&Op<Call, Value>>)| {
        let verdict = match search(ops) {
            CheckResult::Ok => return None,
            CheckResult::Illegal => "is not linearizable",
            CheckResult::Unknown => "could not be shown to be linearizable in time",
        };
        Some(blame(ops[0], format!("from here on, register {register} {verdict}")))
    };
    let lost_a_race = |call: &Call, code| matches!((call, code), (Call::Cas(..), Code::Conflict));
    registers.iter().filter_map(complaint).chain(odd_refusals(ops, lost_a_race)).collect()
}

/// A write of unknown outcome never returns, so it may take effect at any later time, or after all
/// else, which is the same as never. Those whose value no one read seldom matter, and an order
/// without them is an order with them last, so the first try leaves them out.
fn search(ops: &[&Op<Call, Value>]) -> CheckResult {
    let read: HashSet<u64> = ops.iter().filter_map(|op| *op.outcome.ok()?).collect();
    let operation = |op: &&Op<Call, Value>| Operation::<Register> {
        client_id: None,
        call_time: op.began.as_nanos() as i64,
        return_time: match op.outcome {
            Outcome::Unknown(_) => i64::MAX,
            _ => op.ended.as_nanos() as i64,
        },
        op: (op.call, op.outcome.clone()),
        metadata: None,
    };
    let all: Vec<_> = ops.iter().map(operation).collect();
    let mut telling = all.clone();
    telling.retain(|operation| match operation.op {
        (Call::Write(_, value) | Call::Cas(_, _, value), Outcome::Unknown(_)) => {
            read.contains(&value)
        }
        _ => true,
    });
    match porcupine_rs::check_operations_timeout(&telling, SEARCH_LIMIT) {
        CheckResult::Ok => CheckResult::Ok,
        _ => porcupine_rs::check_operations_timeout(&all, SEARCH_LIMIT),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::op;

    fn read(at: u64, value: Value) -> Op<Call, Value> {
        op(at..at + 1, Call::Read(0), Outcome::Ok(value))
    }

    #[test]
    fn a_read_may_miss_a_write_only_while_that_is_in_flight() {
        let write = op(0..10, Call::Write(0, 1), Outcome::Ok(Some(1)));
        assert!(check(&[write.clone(), read(5, None)]).is_empty());
        assert_eq!(check(&[write, read(11, None)]).len(), 1);
    }

    #[test]
    fn an_unknown_write_may_land_late_or_never_but_not_come_and_go() {
        let write = op(0..1, Call::Write(0, 1), Outcome::Unknown(String::new()));
        assert!(check(&[write.clone(), read(5, None)]).is_empty());
        assert!(check(&[write.clone(), read(5, None), read(7, Some(1))]).is_empty());
        assert_eq!(check(&[write, read(5, Some(1)), read(7, None)]).len(), 1);
    }

    #[test]
    fn a_write_that_failed_must_not_show() {
        let write = op(0..1, Call::Write(0, 1), Outcome::Failed(String::new()));
        assert_eq!(check(&[write, read(5, Some(1))]).len(), 1);
    }

    #[test]
    fn a_conflict_needs_a_cause_and_a_swap_needs_its_base() {
        let unseen = op(0..1, Call::Write(0, 1), Outcome::Unknown(String::new()));
        let conflict = op(2..3, Call::Cas(0, None, 2), Outcome::Refused(Code::Conflict));
        assert!(check(&[unseen, conflict.clone()]).is_empty());
        assert_eq!(check(&[conflict]).len(), 1);
        assert_eq!(
            check(&[op(0..1, Call::Write(0, 1), Outcome::Refused(Code::Conflict))]).len(),
            1
        );
        let swap = |value| op(0..9, Call::Cas(0, None, value), Outcome::Ok(Some(value)));
        assert_eq!(check(&[swap(1), swap(2)]).len(), 1);
    }
}
