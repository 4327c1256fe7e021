//! The harness's own test: each bug that a `planted` build can switch on must be caught, by the
//! checker whose job that is, and the same build must pass with none switched on.

use anyhow::Result;

use crate::nemesis::Fault;
use crate::options::{Options, StoreKind};
use crate::{trial, trials};

/// Each bug, the workload that must catch it, and a fault that brings it out.
const BUGS: [(&str, &str, Fault); 7] = [
    ("no-fsync", "register", Fault::Blackout),
    // A node that is cut off goes on answering from its copy, while the others write.
    ("unconfirmed-read", "register", Fault::Minority),
    // A put of content reads first, so on a leader that is cut off it seldom reaches the log.
    ("early-reply", "retry", Fault::Majority),
    ("skipped-base-check", "register", Fault::Kill),
    ("feed-gap", "feed", Fault::Kill),
    ("early-delete", "collection", Fault::Kill),
    // That workload brings its own faults.
    ("skipped-lease-check", "regions", Fault::Kill),
];

const CONTROL_SECONDS: u64 = 20;

pub(crate) fn hunt(options: &Options) -> Result<bool> {
    let aimed = |workloads: &[&str], faults: &[Fault]| Options {
        workload: workloads.iter().map(ToString::to_string).collect(),
        fault: faults.to_vec(),
        store: Some(StoreKind::Folder),
        ..options.clone()
    };
    let control = aimed(&BUGS.map(|bug| bug.1), &BUGS.map(|bug| bug.2));
    let control = trials(&Options { seconds: CONTROL_SECONDS, ..control });
    let mut verdicts = vec![("passes with no bug".to_owned(), control)];
    for (bug, workload, fault) in BUGS {
        println!("\nWith {bug} planted, this run should fail.");
        let report = trial(&aimed(&[workload], &[fault]), Some(bug));
        verdicts.push((format!("catches {bug}"), report.map(|it| it.has_violation(workload))));
    }
    println!();
    for (claim, verdict) in &verdicts {
        match verdict {
            Ok(holds) => println!("{claim}: {}", if *holds { "yes" } else { "NO" }),
            Err(error) => println!("{claim}: NOT TRIED, since {error:#}"),
        }
    }
    Ok(verdicts.iter().all(|(_, verdict)| matches!(verdict, Ok(true))))
}
