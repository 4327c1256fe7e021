//! What this crate tells Prometheus.

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntGauge, IntGaugeVec, Opts, Registry, Result,
    exponential_buckets,
};

use crate::GroupId;

pub(crate) struct Metrics {
    pub sync: SyncMetrics,
    entry_commands: HistogramVec,
    apply_seconds: HistogramVec,
    term: IntGaugeVec,
    applied: IntGaugeVec,
    leader: IntGaugeVec,
}

#[derive(Clone)]
pub(crate) struct SyncMetrics {
    pub seconds: Histogram,
    pub writes: Histogram,
}

#[derive(Clone)]
pub(crate) struct GroupMetrics {
    pub entry_commands: Histogram,
    pub apply_seconds: Histogram,
    pub term: IntGauge,
    pub applied: IntGauge,
    pub leader: IntGauge,
}

impl Metrics {
    pub(crate) fn register(registry: &Registry) -> Result<Self> {
        let seconds = exponential_buckets(0.000_05, 2.0, 18)?;
        let counts = exponential_buckets(1.0, 2.0, 12)?;
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("tidemark_raft");
        let spread = |name, help, buckets: &[f64]| {
            HistogramOpts::from(opts(name, help)).buckets(buckets.to_vec())
        };
        let of_node = |opts| add(registry, Histogram::with_opts(opts)?);
        let of_group = |opts| add(registry, HistogramVec::new(opts, &["group"])?);
        let gauge = |name, help| add(registry, IntGaugeVec::new(opts(name, help), &["group"])?);

        let fsync_seconds = spread("fsync_seconds", "Time to write and sync the log", &seconds);
        let fsync_writes = spread("fsync_writes", "Log writes that shared an fsync", &counts);
        let entry_commands = spread("entry_commands", "Commands that shared a log entry", &counts);
        let apply_seconds = spread("apply_seconds", "Time to apply a run of entries", &seconds);
        Ok(Self {
            sync: SyncMetrics { seconds: of_node(fsync_seconds)?, writes: of_node(fsync_writes)? },
            entry_commands: of_group(entry_commands)?,
            apply_seconds: of_group(apply_seconds)?,
            term: gauge("term", "The latest term that this node has seen")?,
            applied: gauge("applied", "Index of the last entry applied on this node")?,
            leader: gauge("leader", "1 while this node leads the group, else 0")?,
        })
    }

    pub(crate) fn of_group(&self, group: GroupId) -> GroupMetrics {
        let label = [group.to_string()];
        GroupMetrics {
            entry_commands: self.entry_commands.with_label_values(&label),
            apply_seconds: self.apply_seconds.with_label_values(&label),
            term: self.term.with_label_values(&label),
            applied: self.applied.with_label_values(&label),
            leader: self.leader.with_label_values(&label),
        }
    }
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> Result<C> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
