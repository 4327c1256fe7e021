//! The server's Prometheus metrics. Labels are bounded: none holds an id or a name.

use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
};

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
            registry,
        })
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("tidemark")
}

fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: C,
) -> prometheus::Result<C> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
