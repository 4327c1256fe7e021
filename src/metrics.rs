//! The server's Prometheus metrics. Labels are bounded: none holds an id or a name.

use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
};
use tidemark_protocol::wire::GcReport;

use crate::regions;
use crate::views::Gauges;

pub(crate) struct Metrics {
    pub(crate) registry: Registry,
    pub(crate) request_seconds: HistogramVec,
    pub(crate) problems: IntCounterVec,
    pub(crate) commits: IntCounter,
    pub(crate) conflicted_copies: IntCounter,
    pub(crate) received_bytes: IntCounter,
    pub(crate) deduplicated_bytes: IntCounter,
    pub(crate) stored_bytes: IntCounter,
    pub(crate) sent_bytes: IntCounter,
    pub(crate) damaged_chunks: IntCounter,
    pub(crate) long_polls: IntGauge,
    pub(crate) backup_failures: IntCounter,
    backup_last_success: IntGauge,
    pub(crate) deduplication_hits: IntCounter,
    pub(crate) scrubbed_bytes: IntCounter,
    pub(crate) inconsistencies: IntCounter,
    pub(crate) collection: Collection,
    pub(crate) views: Gauges,
    pub(crate) regions: regions::Gauges,
}

/// Counted on the node that led each pass.
pub(crate) struct Collection {
    candidates: IntCounter,
    deletions: IntCounter,
    deleted_bytes: IntCounter,
    rewritten_bytes: IntCounter,
    failures: IntCounter,
    orphan_bytes: IntGauge,
    finished_at: IntGauge,
}

impl Metrics {
    pub(crate) fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name, help| register(&registry, IntCounter::with_opts(options(name, help))?);
        let latency = HistogramOpts::from(options(
            "http_request_seconds",
            "Time until a reply's head was ready",
        ))
        .buckets(prometheus::exponential_buckets(0.00025, 2.5, 14)?);
        let problems = options("http_problems_total", "Error replies, by code");
        let long_polls = options("long_polls", "Requests that are waiting for a change");
        let last_backup = options(
            "backup_last_success_seconds",
            "The time of the latest backup with no damage that this node knows of",
        );
        Ok(Self {
            request_seconds: register(
                &registry,
                HistogramVec::new(latency, &["method", "route"])?,
            )?,
            problems: register(&registry, IntCounterVec::new(problems, &["code"])?)?,
            commits: counter("commits_total", "Commits acknowledged")?,
            conflicted_copies: counter(
                "conflicted_copies_total",
                "Puts that ended as conflicted copies",
            )?,
            received_bytes: counter(
                "content_received_bytes_total",
                "Content received and verified",
            )?,
            deduplicated_bytes: counter(
                "content_deduplicated_bytes_total",
                "Content received that was already held",
            )?,
            stored_bytes: counter(
                "content_stored_bytes_total",
                "Content written to the store, compressed and sealed",
            )?,
            sent_bytes: counter("content_sent_bytes_total", "Content read for clients")?,
            damaged_chunks: counter(
                "damaged_chunks_total",
                "Chunks that failed their check when read",
            )?,
            long_polls: register(&registry, IntGauge::with_opts(long_polls)?)?,
            backup_failures: counter(
                "backup_failures_total",
                "Backups that stopped, or lack a damaged pack",
            )?,
            backup_last_success: register(&registry, IntGauge::with_opts(last_backup)?)?,
            deduplication_hits: counter(
                "deduplication_hits_total",
                "Chunks that an upload found to be held already",
            )?,
            scrubbed_bytes: counter("scrubbed_bytes_total", "Content read back by the scrub")?,
            inconsistencies: counter(
                "scrub_inconsistencies_total",
                "Records that the scrub found to disagree",
            )?,
            collection: Collection::new(&registry)?,
            views: Gauges::new(&registry)?,
            regions: regions::Gauges::new(&registry)?,
            registry,
        })
    }

    pub(crate) fn backup_succeeded(&self, time: tidemark_protocol::Time) {
        let gauge = &self.backup_last_success;
        gauge.set(gauge.get().max(time.timestamp().as_second()));
    }
}

impl Collection {
    fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name, help| register(registry, IntCounter::with_opts(options(name, help))?);
        let gauge = |name, help| register(registry, IntGauge::with_opts(options(name, help))?);
        Ok(Self {
            candidates: counter("gc_candidates_total", "Chunks marked as unused")?,
            deletions: counter("gc_deletions_total", "Chunks deleted after their grace period")?,
            deleted_bytes: counter("gc_deleted_bytes_total", "Bytes of objects deleted")?,
            rewritten_bytes: counter("gc_rewritten_bytes_total", "Bytes copied to new packs")?,
            failures: counter("gc_failures_total", "Namespaces that a pass left unfinished")?,
            orphan_bytes: gauge(
                "gc_orphan_bytes",
                "Bytes that the last sweep found in objects which nothing points to",
            )?,
            finished_at: gauge("gc_last_success_seconds", "When a pass last ended with no error")?,
        })
    }

    pub(crate) fn record(&self, report: &GcReport) {
        self.candidates.inc_by(report.counts.chunks_marked);
        self.deletions.inc_by(report.counts.chunks_deleted);
        self.rewritten_bytes.inc_by(report.counts.bytes_rewritten);
        self.deleted_bytes.inc_by(report.counts.bytes_deleted);
        self.failures.inc_by(report.errors.len() as u64);
        if report.counts.namespaces_collected > 0 {
            self.orphan_bytes.set(report.counts.orphan_bytes as i64);
        }
        if report.errors.is_empty() && !report.postponed {
            self.finished_at.set(report.finished_at.unix_ms() / 1000);
        }
    }
}

pub(crate) fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("tidemark")
}

pub(crate) fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: C,
) -> prometheus::Result<C> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
