//! Short runs of the fault harness: every workload, and the faults that need no root and no tools.

use clap::Parser;

#[test]
fn three_nodes_keep_their_promises_under_mixed_faults() {
    let faults =
        "kill,stop,pause,minority,majority,one-way,bridge,delay,loss,slow-store,failing-store";
    let options = tidemark_jepsen::Options::parse_from([
        "jepsen",
        "--seconds=15",
        "--rate=10",
        "--store=s3",
        &format!("--fault={faults}"),
        concat!("--binary=", env!("CARGO_BIN_EXE_tidemark")),
        concat!("--out=", env!("CARGO_TARGET_TMPDIR"), "/jepsen"),
    ]);
    assert!(tidemark_jepsen::run(options).unwrap(), "see the report above");
}

#[test]
fn two_regions_keep_their_promises_through_every_mishap() {
    let options = tidemark_jepsen::Options::parse_from([
        "jepsen",
        "--workload=regions",
        "--seconds=1",
        "--rate=10",
        "--nodes=1",
        "--store=folder",
        concat!("--binary=", env!("CARGO_BIN_EXE_tidemark")),
        concat!("--out=", env!("CARGO_TARGET_TMPDIR"), "/jepsen"),
    ]);
    assert!(tidemark_jepsen::run(options).unwrap(), "see the report above");
}
