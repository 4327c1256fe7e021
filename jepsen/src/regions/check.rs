//! The promises of a pair of regions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use tidemark_protocol::wire::{Change, Operation};
use tidemark_protocol::{Code, NamespaceId, VersionId};

use super::stage::{NAMES, Region, Stage};
use super::traffic::{Answer, Call, Traffic, content};
use crate::cluster::compare_digests;
use crate::history::Op;
use crate::service::feed;
use crate::workload::{blame, odd_refusals};

/// From then to the end of the round, that region is home to nothing.
pub(super) struct Fence {
    pub region: usize,
    pub since: Duration,
}

/// An acknowledged write, with its label.
type Written<'a> = (&'a Op<Call, Answer>, VersionId, u64);

fn written(ops: &[Op<Call, Answer>]) -> impl Iterator<Item = Written<'_>> {
    ops.iter().filter_map(|op| match op.call {
        Call::Put { label, .. } => Some((op, op.outcome.ok()?.version?.1, label)),
        _ => None,
    })
}

/// Never two homes.
pub(super) fn history(traffic: &Traffic, fences: &[Fence]) -> Vec<String> {
    let ops = traffic.log.borrow();
    // A namespace that was made in a tail is unknown at the new home until that is recovered.
    let mut complaints = odd_refusals(&ops, |_, code| code == Code::NotFound);
    complaints.extend(interleavings(&ops));
    for Fence { region, since } in fences {
        let late = ops.iter().filter(|op| op.call.region() == *region && op.began > *since);
        let answered = late.filter(|op| op.outcome.ok().is_some());
        complaints.extend(
            answered
                .map(|op| blame(op, format!("{} answered after it was fenced", NAMES[*region]))),
        );
    }
    complaints
}

/// An era is of one region in one epoch. So no write of the other region can come wholly between two
/// of its writes. This needs no knowledge of what the operator did.
fn interleavings(ops: &[Op<Call, Answer>]) -> Vec<String> {
    let mut eras = HashMap::new();
    for (op, version, _) in written(ops) {
        let key = (version.namespace, version.era, op.call.region());
        let (first_ended, last_began) = eras.entry(key).or_insert((op.ended, op.began));
        (*first_ended, *last_began) = (op.ended.min(*first_ended), op.began.max(*last_began));
    }
    let intrudes = |&(op, version, _): &Written| {
        eras.iter().any(|(&(namespace, _, region), &(first_ended, last_began))| {
            let is_rival = namespace == version.namespace && region != op.call.region();
            is_rival && first_ended < op.began && op.ended < last_began
        })
    };
    written(ops)
        .filter(intrudes)
        .map(|(op, ..)| blame(op, "the other region was a home before and after"))
        .collect()
}

/// Its events have no gaps and end with a whole commit, and of each era's acknowledged writes it has
/// the first so many.
fn prefix(changes: &[Change], writes: &[Written]) -> Vec<String> {
    let mut complaints = Vec::new();
    let has_gap = changes.iter().zip(1..).any(|(change, seq)| change.seq.0 != seq);
    if has_gap || changes.last().is_some_and(|last| last.seq != last.commit_seq) {
        complaints.push("a feed has a gap, or ends within a commit".to_owned());
    }
    let held = HashSet::<VersionId>::from_iter(changes.iter().flat_map(|change| change.version_id));
    for (op, version, _) in writes.iter().filter(|(_, version, _)| !held.contains(version)) {
        if held.iter().any(|later| later.era == version.era && later.seq > version.seq) {
            complaints.push(blame(op, "it is missing, and a later write of its era is not"));
        }
    }
    complaints
}

/// Downloads every version from that region's own store. Gives their labels.
async fn labels(
    region: &Region,
    changes: &[Change],
    complaints: &mut Vec<String>,
) -> Result<BTreeMap<u64, VersionId>> {
    let mut labels = BTreeMap::new();
    for (change, version) in changes.iter().filter_map(|change| Some((change, change.version_id?)))
    {
        let path = change.path.parse()?;
        let bytes =
            match region.own.get_content(version.namespace, &path, Some(version), None).await {
                Err(error) if !error.is_retryable() => {
                    complaints
                        .push(format!("{version} of {:?} does not download: {error}", change.path));
                    continue;
                }
                got => got?.1,
            };
        match bytes
            .first_chunk()
            .map(|label| u64::from_be_bytes(*label))
            .filter(|it| bytes == content(*it))
        {
            Some(label) => _ = labels.insert(label, version),
            None => complaints.push(format!("{version} has bytes that nobody wrote")),
        }
    }
    Ok(labels)
}

fn writes_in(ops: &[Op<Call, Answer>], namespace: NamespaceId) -> Vec<Written<'_>> {
    written(ops).filter(|(_, version, _)| version.namespace == namespace).collect()
}

/// None if the region has not heard of the namespace.
async fn events(region: &Region, namespace: NamespaceId) -> Result<Option<Vec<Change>>> {
    let is_unknown = |error: &anyhow::Error| {
        error
            .downcast_ref::<tidemark_client::Error>()
            .is_some_and(|it| it.code() == Some(Code::NotFound))
    };
    match feed(&region.own, namespace).await {
        Err(error) if is_unknown(&error) => Ok(None),
        changes => changes.map(Some),
    }
}

/// What a region holds just after its promotion is a whole prefix, all of which it can serve.
pub(super) async fn promoted(region: &Region, traffic: &Traffic<'_>) -> Result<Vec<String>> {
    let (ops, namespaces) = (traffic.log.borrow().clone(), traffic.namespaces.borrow().clone());
    let mut complaints = Vec::new();
    for namespace in namespaces {
        let changes = events(region, namespace).await?.unwrap_or_default();
        complaints.extend(prefix(&changes, &writes_in(&ops, namespace)));
        labels(region, &changes, &mut complaints).await?;
    }
    Ok(complaints)
}

/// Both regions have the same events, and in them every write that either acknowledged.
pub(super) async fn healed(stage: &Stage, traffic: &Traffic<'_>) -> Result<Vec<String>> {
    stage.level().await?;
    let (ops, namespaces) = (traffic.log.borrow().clone(), traffic.namespaces.borrow().clone());
    let mut complaints = Vec::new();
    for namespace in namespaces {
        let [east, west] = &stage.regions;
        let Some(changes) = events(east, namespace).await? else {
            complaints.push(format!("{namespace} was made, and is gone"));
            continue;
        };
        if events(west, namespace).await?.as_ref() != Some(&changes) {
            complaints.push(format!("the regions' feeds of {namespace} differ"));
        }
        if changes.iter().any(|change| change.operation == Operation::Delete) {
            complaints.push(format!("{namespace} has a delete, and nobody asked for one"));
        }
        let writes = writes_in(&ops, namespace);
        for region in [east, west] {
            let labels = labels(region, &changes, &mut complaints).await?;
            let lost = writes.iter().filter(|(.., label)| !labels.contains_key(label));
            complaints.extend(lost.map(|(op, ..)| blame(op, "it was acknowledged, and is lost")));
        }
    }
    Ok(complaints)
}

/// At the end: within each region, the replicas agree and all content reads back.
pub(super) async fn stores(stage: &Stage) -> Result<Vec<String>> {
    let mut complaints = Vec::new();
    for (region, name) in stage.regions.iter().zip(NAMES) {
        complaints.extend(compare_digests(&region.service).await?);
        let mut verify = tokio::process::Command::from(region.service.command(0));
        let verified = verify.args(["admin", "verify"]).output().await?;
        complaints.extend((!verified.status.success()).then(|| {
            format!("{name} does not verify: {}", String::from_utf8_lossy(&verified.stdout))
        }));
    }
    Ok(complaints)
}

#[cfg(test)]
mod tests {
    use tidemark_protocol::{Cursor, EntryId, Era, Seq};

    use super::*;
    use crate::history::{Outcome, op};

    fn put(at: u64, region: usize, era: u32) -> Op<Call, Answer> {
        let (namespace, seq, era) = (NamespaceId(1), Seq(at), Era(era));
        let version = Some((EntryId { namespace, seq, era }, VersionId { namespace, seq, era }));
        let call = Call::Put { region, namespace, path: String::new(), label: at };
        op(at..at + 5, call, Outcome::Ok(Answer { cursor: Cursor::start(namespace), version }))
    }

    #[test]
    fn a_home_may_come_back_only_in_a_new_era() {
        assert!(interleavings(&[put(0, 0, 1), put(10, 1, 2), put(20, 0, 3)]).is_empty());
        assert!(interleavings(&[put(0, 0, 1), put(10, 1, 2), put(12, 0, 1)]).is_empty());
        assert_eq!(interleavings(&[put(0, 0, 1), put(10, 1, 2), put(20, 0, 1)]).len(), 1);
    }
}
