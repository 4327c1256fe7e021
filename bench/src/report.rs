//! Figures, their goals, and the Markdown table that shows them.
//!
//! A ratio is of medians, and is turned so that more than 1 means that Tidemark is ahead.

use std::fmt;

use crate::rig::Sides;

pub(crate) const KIB: f64 = 1024.0;
pub(crate) const MIB: f64 = 1024.0 * KIB;

/// Interpolates between neighbours, so the median of an even count favours neither side.
pub(crate) fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = (sorted.len() - 1) as f64 * share;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    PerSecond,
    BytesPerSecond,
    Seconds,
    Bytes,
    ShareOfCore,
}

impl Unit {
    /// The divisor and suffix that suit a value.
    fn step(self, value: f64) -> (f64, &'static str) {
        match self {
            Self::PerSecond => (1.0, "/s"),
            Self::BytesPerSecond => (MIB, " MiB/s"),
            Self::Seconds if value < 1.0 => (0.001, " ms"),
            Self::Seconds => (1.0, " s"),
            Self::Bytes if value < MIB => (KIB, " KiB"),
            Self::Bytes => (MIB, " MiB"),
            Self::ShareOfCore => (0.01, "%"),
        }
    }

    fn show(self, value: f64) -> String {
        let (divisor, suffix) = self.step(value);
        format!("{}{suffix}", number(value / divisor))
    }

    fn show_spread(self, samples: &[f64]) -> String {
        let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(samples, share));
        if samples.len() == 1 {
            return self.show(median);
        }
        let (divisor, _) = self.step(median);
        format!("{} ({} to {})", self.show(median), number(least / divisor), number(most / divisor))
    }
}

/// About three significant digits, or a whole number with commas.
pub(crate) fn number(value: f64) -> String {
    let whole = value.round() as u64;
    match value {
        ..10.0 => ((value * 100.0).round() / 100.0).to_string(),
        ..100.0 => ((value * 10.0).round() / 10.0).to_string(),
        _ if whole < 1000 => whole.to_string(),
        _ => format!("{},{:03}", number((whole / 1000) as f64), whole % 1000),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    /// A ratio of at least this.
    Times(f64),
    Under(f64),
    AtLeast(f64),
    /// In every run, where the others judge the median.
    AlwaysUnder(f64),
}

pub(crate) struct Figure {
    what: String,
    unit: Unit,
    ours: Vec<f64>,
    peer: Option<(&'static str, Vec<f64>)>,
    goals: Vec<Goal>,
}

impl Figure {
    pub(crate) fn new(what: impl Into<String>, unit: Unit, ours: Vec<f64>) -> Self {
        Self { what: what.into(), unit, ours, peer: None, goals: Vec::new() }
    }

    pub(crate) fn beside(self, peer: &'static str, samples: Vec<f64>) -> Self {
        Self { peer: Some((peer, samples)), ..self }
    }

    pub(crate) fn goal(mut self, goal: Goal) -> Self {
        self.goals.push(goal);
        self
    }

    fn ratio(&self) -> Option<f64> {
        let (ours, peer) = (quantile(&self.ours, 0.5), quantile(&self.peer.as_ref()?.1, 0.5));
        let more_is_better = matches!(self.unit, Unit::PerSecond | Unit::BytesPerSecond);
        Some(if more_is_better { ours / peer } else { peer / ours }).filter(|it| it.is_finite())
    }

    fn meets(&self, goal: Goal) -> bool {
        match goal {
            Goal::Times(least) => self.ratio().is_some_and(|ratio| ratio >= least),
            Goal::Under(limit) => quantile(&self.ours, 0.5) < limit,
            Goal::AtLeast(least) => quantile(&self.ours, 0.5) >= least,
            Goal::AlwaysUnder(limit) => quantile(&self.ours, 1.0) < limit,
        }
    }

    fn cells(&self) -> [String; 6] {
        let unit = self.unit;
        let peer = self.peer.as_ref().map(|(name, it)| format!("{name}: {}", unit.show_spread(it)));
        let times = |ratio| format!("{}x", number(ratio));
        let goals = self.goals.iter().map(|&goal| match goal {
            Goal::Times(least) => times(least),
            Goal::Under(limit) => format!("under {}", unit.show(limit)),
            Goal::AtLeast(least) => format!("at least {}", unit.show(least)),
            Goal::AlwaysUnder(limit) => format!("always under {}", unit.show(limit)),
        });
        let met = match &self.goals[..] {
            [] => "",
            goals if goals.iter().all(|&goal| self.meets(goal)) => "yes",
            _ => "**no**",
        };
        [
            self.what.clone(),
            unit.show_spread(&self.ours),
            peer.unwrap_or_default(),
            self.ratio().map(times).unwrap_or_default(),
            goals.collect::<Vec<_>>().join(", "),
            met.to_owned(),
        ]
    }
}

impl<T> Sides<T> {
    pub(crate) fn figure(
        &self,
        what: impl Into<String>,
        peer: &'static str,
        unit: Unit,
        pick: impl Fn(&T) -> f64,
    ) -> Figure {
        Figure::new(what, unit, self.ours.iter().map(&pick).collect())
            .beside(peer, self.peer.iter().map(&pick).collect())
    }
}

/// One row's lines.
pub(crate) struct Table<'a> {
    pub(crate) row: &'a str,
    pub(crate) figures: &'a [Figure],
}

impl Table<'_> {
    pub(crate) const HEADER: &'static str =
        "| Row | Work | Tidemark | Beside | Ratio | Goal | Met |\n|---|---|---|---|---|---|---|";
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = self.figures.iter().map(|figure| figure.cells().join(" | "));
        lines.try_for_each(|line| writeln!(f, "| `{}` | {line} |", self.row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figure(unit: Unit) -> Figure {
        Figure::new("work", unit, vec![3000.0, 1000.0, 2000.0]).beside("peer", vec![500.0, 1500.0])
    }

    #[test]
    fn more_is_ahead_for_a_rate_and_behind_for_a_time() {
        let rate = figure(Unit::PerSecond).goal(Goal::Times(2.0)).cells();
        assert_eq!(rate[1..3], ["2,000/s (1,000 to 3,000)", "peer: 1,000/s (500 to 1,500)"]);
        assert_eq!(rate[3..], ["2x", "2x", "yes"]);
        let time = figure(Unit::Seconds).goal(Goal::Times(1.0)).cells();
        assert_eq!(time[3..], ["0.5x", "1x", "**no**"]);
    }

    #[test]
    fn one_slow_run_misses_only_a_goal_for_every_run() {
        assert!(figure(Unit::Seconds).meets(Goal::Under(2500.0)));
        assert!(!figure(Unit::Seconds).meets(Goal::AlwaysUnder(2500.0)));
    }
}
