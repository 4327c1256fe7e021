//! When to look at the disk, and where.

use std::mem;
use std::time::Duration;

use super::{Engine, Purpose};
use crate::sync::error::Result;
use crate::sync::hints::Hints;
use crate::sync::scan::Scan;
use crate::sync::trash;

/// Lets the few calls of one save finish before they are looked at.
pub(super) const DEBOUNCE: Duration = Duration::from_millis(15);

/// A watcher can miss a change without knowing it.
const RESCAN: Duration = Duration::from_secs(3600);

const RETRY_UNREADABLE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Looks {
    pub hints: Hints,
    pub due: Option<Duration>,
    pub unreadable: Vec<String>,
    pub retry_at: Option<Duration>,
    pub rescan_at: Duration,
    pub accept_volumes: bool,
}

impl Engine {
    /// Something at or below the path may have changed.
    pub(in crate::sync) fn hint(&mut self, path: &str) {
        self.looks.hints.add(path);
        self.looks.due.get_or_insert(self.env.clock.elapsed() + DEBOUNCE);
    }

    pub(super) fn scan(&mut self, now: Duration) -> Result<()> {
        if self.looks.rescan_at <= now {
            self.looks.rescan_at = now + RESCAN;
            (self.looks.hints, self.looks.due) = (Hints::All, Some(now));
            self.expire_trash();
        }
        if self.looks.retry_at.take_if(|at| *at <= now).is_some() {
            self.looks.unreadable.drain(..).for_each(|path| self.looks.hints.add(&path));
            self.looks.due = Some(now);
        }
        if self.looks.due.take_if(|at| *at <= now).is_none() {
            return Ok(());
        }
        self.check_root()?;
        let hints = mem::take(&mut self.looks.hints);
        let findings = Scan::new(&*self.env.disk, &mut self.trees, &mut self.rules)
            .accepting_volumes(mem::take(&mut self.looks.accept_volumes))
            .run(&hints);
        self.check_root()?;
        self.debts.unflushed.extend(findings.unflushed);
        findings.unstable.iter().for_each(|path| self.looks.hints.add(path));
        if !findings.unreadable.is_empty() {
            self.looks.unreadable.extend(findings.unreadable);
            self.looks.retry_at.get_or_insert(now + RETRY_UNREADABLE);
        }
        if findings.vanished && self.config.purpose == Purpose::Follow {
            let now = self.env.clock.elapsed();
            self.removals.seen.get_or_insert((now, now)).1 = now;
        }
        Ok(())
    }

    fn expire_trash(&self) {
        let (now, days) = (self.env.clock.now(), self.config.settings.trash_days);
        if self.config.purpose != Purpose::DryRun {
            for home in trash::homes(&self.trees) {
                if let Err(error) = trash::expire(&*self.env.disk, &home, now, days) {
                    tracing::debug!(%error, "cannot empty the trash");
                }
            }
        }
    }
}
