//! The metrics of derived views, by consumer.

use prometheus::{IntCounterVec, IntGaugeVec, Registry};
use tidemark_protocol::wire::{ConsumerStatus, IndexCounts};

use crate::metrics::{options, register};

pub(crate) struct Gauges {
    checkpoint: IntGaugeVec,
    loading: IntGaugeVec,
    lag_events: IntGaugeVec,
    lag_seconds: IntGaugeVec,
    retained_events: IntGaugeVec,
    pub(crate) failures: IntCounterVec,
    pub(super) retries: IntCounterVec,
    pub(super) reloads: IntCounterVec,
    documents: IntGaugeVec,
    pub(crate) mismatches: IntCounterVec,
    pub(crate) verdicts: IntCounterVec,
    pub(crate) thumbnails: IntCounterVec,
}

impl Gauges {
    pub(crate) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let gauge = |name, label, help| {
            register(registry, IntGaugeVec::new(options(name, help), &[label])?)
        };
        let counter = |name, label, help| {
            register(registry, IntCounterVec::new(options(name, help), &[label])?)
        };
        Ok(Self {
            checkpoint: gauge(
                "consumer_checkpoint",
                "consumer",
                "The sum of its checkpoints' seqs",
            )?,
            loading: gauge("consumer_loading_namespaces", "consumer", "Not yet loaded whole")?,
            lag_events: gauge(
                "consumer_lag_events",
                "consumer",
                "Events that it has yet to apply",
            )?,
            lag_seconds: gauge(
                "consumer_lag_seconds",
                "consumer",
                "The age of the oldest of those",
            )?,
            retained_events: gauge(
                "consumer_retained_events",
                "consumer",
                "Kept in its namespaces",
            )?,
            failures: counter("consumer_failures_total", "consumer", "Attempts that failed")?,
            retries: counter("consumer_retries_total", "consumer", "Attempts after a failure")?,
            reloads: counter(
                "consumer_reloads_total",
                "consumer",
                "Namespaces whose place was lost",
            )?,
            documents: gauge("index_documents", "state", "In the live index")?,
            mismatches: counter(
                "index_mismatches_total",
                "difference",
                "Found by sampling or reconciling",
            )?,
            verdicts: counter("scan_verdicts_total", "verdict", "Contents scanned")?,
            thumbnails: counter("thumbnails_total", "outcome", "Thumbnails that were asked for")?,
        })
    }

    pub(super) fn show(&self, status: &ConsumerStatus) {
        for (gauge, value) in [
            (&self.checkpoint, status.checkpoint),
            (&self.loading, status.loading),
            (&self.lag_events, status.lag_events),
            (&self.lag_seconds, status.lag_seconds),
            (&self.retained_events, status.retained_events),
        ] {
            gauge.with_label_values(&[&status.consumer]).set(value as i64);
        }
        for counter in [&self.failures, &self.retries, &self.reloads] {
            counter.with_label_values(&[&status.consumer]).inc_by(0);
        }
    }

    /// For a consumer that has ended.
    pub(crate) fn clear(&self, consumer: &str) {
        self.show(&ConsumerStatus { consumer: consumer.into(), ..ConsumerStatus::default() });
    }

    pub(crate) fn show_counts(
        &self,
        IndexCounts { documents, tombstones, dead_letters }: IndexCounts,
    ) {
        for (state, count) in
            [("live", documents), ("tombstone", tombstones), ("dead_letter", dead_letters)]
        {
            self.documents.with_label_values(&[state]).set(count as i64);
        }
        for difference in ["missing", "stale", "leftover"] {
            self.mismatches.with_label_values(&[difference]).inc_by(0);
        }
    }
}
