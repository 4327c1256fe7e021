//! When to look at the disk, and where.

use std::mem;
use std::time::Duration;

use super::{Engine, Purpose};
use crate::sync::error::Result;
use crate::sync::hints::Hints;
use crate::sync::root::Answer;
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
    unwatched: bool,
    /// A dry run has begun to pretend changes here, so the trees no longer describe the disk.
    pub is_pretending: bool,
}

impl Engine {
    /// Something at or below the path may have changed.
    pub(in crate::sync) fn hint(&mut self, path: &str) {
        self.looks.hints.add(path);
        self.looks.due.get_or_insert(self.env.clock.elapsed() + DEBOUNCE);
    }

    /// Whether a folder has come into view that the watcher has never been in.
    pub(in crate::sync) fn take_unwatched(&mut self) -> bool {
        mem::take(&mut self.looks.unwatched)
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
        if self.looks.is_pretending {
            return Ok(());
        }
        let is_confirming = mem::take(&mut self.looks.accept_volumes);
        let findings = Scan::new(&*self.env.disk, &mut self.trees, &mut self.rules)
            .accepting_volumes(is_confirming)
            .run(&hints);
        self.check_root()?;
        self.debts.unflushed.extend(findings.unflushed);
        findings.unstable.iter().for_each(|path| self.looks.hints.add(path));
        if !findings.unreadable.is_empty() {
            self.looks.unreadable.extend(findings.unreadable);
            self.looks.retry_at.get_or_insert(now + RETRY_UNREADABLE);
        }
        self.looks.unwatched |= findings.unwatched;
        if findings.vanished > 0 {
            // The user confirmed what had gone by then, and not this.
            self.removals.answer.take_if(|answer| *answer == Answer::Confirm && !is_confirming);
            if self.config.purpose == Purpose::Follow {
                self.removals.notice(
                    findings.vanished,
                    findings.backed_up,
                    self.env.clock.elapsed(),
                );
            }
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
