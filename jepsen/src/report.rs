//! What a run found, as text and as a page.

mod plot;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::Result;

pub(crate) use self::plot::Plot;
use crate::history::{History, Tallies, Tally, successes};
use crate::nemesis::Score;
use crate::plan::Plan;

/// One fault in the product tends to break many calls.
const SHOWN_COMPLAINTS: usize = 5;

/// A workload is thin if fewer of its steps succeed than this many, or than one in this many.
const FEWEST_OK: u64 = 10;
const THINNEST_SHARE: u64 = 25;

/// A kind of call that was tried this often must have succeeded once.
const FAIR_TRIES: u64 = 100;

#[derive(Default)]
pub(crate) struct Report {
    heading: String,
    workloads: Vec<&'static str>,
    pub rounds: u32,
    /// The time under load, without that of the checks.
    pub traffic: Duration,
    pub slowest_recovery: Duration,
    pub scores: BTreeMap<String, Score>,
    tallies: Tallies,
    /// Broken promises, by checker.
    violations: BTreeMap<&'static str, Vec<String>>,
    /// Checks that could not be finished.
    errors: Vec<String>,
}

impl Report {
    pub(crate) fn new(plan: &Plan) -> Self {
        let workloads = plan.workloads.iter().map(|it| it.name);
        let workloads =
            workloads.chain(plan.has_regions().then_some(crate::regions::NAME)).collect();
        Self { heading: plan.to_string(), workloads, ..Self::default() }
    }

    pub(crate) fn note(&mut self, checker: &'static str, verdict: Result<Vec<String>>) {
        match verdict {
            Ok(complaints) if complaints.is_empty() => {}
            Ok(complaints) => self.violations.entry(checker).or_default().extend(complaints),
            Err(error) => self.errors.push(format!("{checker}: {error:#}")),
        }
    }

    pub(crate) fn passed(&self) -> bool {
        self.violations.is_empty() && self.errors.is_empty()
    }

    pub(crate) fn has_violation(&self, checker: &str) -> bool {
        self.violations.contains_key(checker)
    }

    /// A run in which little happened proves little, and fails.
    pub(crate) fn judge_the_run(&mut self, rate: u32) {
        let unfired = self.scores.iter().filter(|(_, score)| score.fired == 0);
        let mut complaints: Vec<_> = unfired.map(|(it, _)| format!("{it} never fired")).collect();
        let due = FEWEST_OK.max(self.traffic.as_secs() * u64::from(rate) / THINNEST_SHARE);
        for &workload in &self.workloads {
            let ok = successes(&self.tallies).get(workload).copied().unwrap_or(0);
            if ok < due {
                complaints.push(format!("{workload} was thin: {ok} calls succeeded, not {due}"));
            }
        }
        for ((workload, f), &Tally { ok, refused, failed, unknown }) in &self.tallies {
            if ok == 0 && refused + failed + unknown >= FAIR_TRIES {
                complaints.push(format!("no {f} of {workload} succeeded"));
            }
        }
        self.note("coverage", Ok(complaints));
    }

    pub(crate) fn progress(&self) -> String {
        let ok: u64 = self.tallies.values().map(|tally| tally.ok).sum();
        let fired: u32 = self.scores.values().map(|score| score.fired).sum();
        let verdict = if self.passed() { "passed" } else { "FAILED" };
        let (round, seconds) = (self.rounds, self.traffic.as_secs());
        format!("Round {round} {verdict}; so far {seconds} s, {ok} calls ok, {fired} faults fired.")
    }

    pub(crate) fn save(&mut self, history: &History, out: &Path) -> Result<()> {
        history.flush()?;
        self.tallies = history.tallies().clone();
        let page = include_str!("report/page.html")
            .replace("{{plot}}", &history.plot.borrow().to_string())
            .replace("{{summary}}", &escape(&format!("{}\n{self}", self.heading)));
        Ok(fs::write(out.join("report.html"), page)?)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{:20}{:>9}{:>9}{:>9}{:>9}", "call", "ok", "refused", "failed", "unknown")?;
        for ((workload, call), Tally { ok, refused, failed, unknown }) in &self.tallies {
            let call = format!("{workload} {call}");
            writeln!(f, "{call:20}{ok:9}{refused:9}{failed:9}{unknown:9}")?;
        }
        writeln!(f, "\n{:20}{:>9}{:>9}", "fault", "turns", "fired")?;
        for (fault, Score { turns, fired }) in &self.scores {
            writeln!(f, "{fault:20}{turns:9}{fired:9}")?;
        }
        writeln!(f, "\nThe slowest recovery after healing took {:.1?}.", self.slowest_recovery)?;
        for (checker, complaints) in &self.violations {
            writeln!(f, "VIOLATIONS of {checker}: {}", complaints.len())?;
            for complaint in complaints.iter().take(SHOWN_COMPLAINTS) {
                writeln!(f, "  {}", complaint.replace(char::is_control, " "))?;
            }
        }
        self.errors.iter().try_for_each(|error| writeln!(f, "ERROR in {error}"))?;
        let verdict = if self.passed() { "PASSED" } else { "FAILED" };
        writeln!(f, "{verdict} after {} s of traffic.", self.traffic.as_secs())
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(fired: u32, reads: u64, writes: u64) -> bool {
        let tally = |ok| Tally { ok, failed: 100, ..Tally::default() };
        let mut report = Report {
            workloads: vec!["w"],
            traffic: Duration::from_secs(100),
            scores: [("kill".into(), Score { turns: 3, fired })].into(),
            tallies: [(("w", "r".into()), tally(reads)), (("w", "w".into()), tally(writes))].into(),
            ..Report::default()
        };
        report.judge_the_run(20);
        report.passed()
    }

    #[test]
    fn a_run_fails_if_a_fault_never_fired_or_its_traffic_was_thin() {
        assert!(passes(1, 500, 500));
        assert!(!passes(0, 500, 500));
        assert!(!passes(1, 20, 20));
        assert!(!passes(1, 500, 0));
    }
}
