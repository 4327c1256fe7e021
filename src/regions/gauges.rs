//! The metrics of a pair of regions. A cluster with no pair shows none of the gauges.

use prometheus::{GaugeVec, IntCounter, IntGaugeVec, Registry};
use tidemark_protocol::wire::Lag;
use tidemark_storage::region::Reign;

use crate::metrics::{options, register};

pub(crate) struct Gauges {
    epoch: IntGaugeVec,
    answering: IntGaugeVec,
    reachable: IntGaugeVec,
    lag_seconds: GaugeVec,
    lag_bytes: IntGaugeVec,
    pub(super) copies: IntCounter,
    pub(super) recoveries: IntCounter,
}

impl Gauges {
    pub(crate) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let gauge = |name, labels: &[&str], help| {
            register(registry, IntGaugeVec::new(options(name, help), labels)?)
        };
        let counter = |name, help| register(registry, IntCounter::with_opts(options(name, help))?);
        let seconds = options("region_lag_seconds", "The age of the oldest change not yet shipped");
        Ok(Self {
            epoch: gauge("region_epoch", &[], "It grows with each promotion")?,
            answering: gauge("region_answering", &[], "Whether this node holds a lease")?,
            reachable: gauge("region_reachable", &["party"], "Whether it answers this node")?,
            lag_seconds: register(registry, GaugeVec::new(seconds, &["direction"])?)?,
            lag_bytes: gauge("region_lag_bytes", &["direction"], "Of the changes not yet shipped")?,
            copies: counter("region_copies_total", "Whole copies begun for the other region")?,
            recoveries: counter("region_recoveries_total", "Tails of an old home taken in")?,
        })
    }

    pub(super) fn show(&self, reign: Reign, is_answering: bool, reaches: [bool; 2], outbound: Lag) {
        if !reign.is_paired {
            let whole = [&self.epoch, &self.answering, &self.reachable, &self.lag_bytes];
            whole.into_iter().for_each(IntGaugeVec::reset);
            return self.lag_seconds.reset();
        }
        self.epoch.with_label_values::<&str>(&[]).set(reign.number.into());
        self.answering.with_label_values::<&str>(&[]).set(is_answering.into());
        for (party, reaches) in ["peer", "witness"].into_iter().zip(reaches) {
            self.reachable.with_label_values(&[party]).set(reaches.into());
        }
        self.show_lag("outbound", outbound);
    }

    pub(super) fn show_inbound(&self, reign: Reign, inbound: Lag) {
        if reign.is_paired {
            self.show_lag("inbound", inbound);
        }
    }

    fn show_lag(&self, direction: &str, lag: Lag) {
        self.lag_seconds.with_label_values(&[direction]).set(lag.seconds);
        self.lag_bytes
            .with_label_values(&[direction])
            .set(lag.bytes.try_into().unwrap_or(i64::MAX));
    }
}
