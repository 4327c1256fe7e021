//! Hands each request to a child that is free, and starts one when none is.

use std::io;
use std::process::Command;

use parking_lot::{Condvar, Mutex};

use crate::process::{Lost, Process};
use crate::{Failure, Limits};

pub struct Pool {
    command: fn() -> io::Result<Command>,
    limits: Limits,
    /// The places that no request holds. The last one used is on top, so that the others go idle.
    free: Mutex<Vec<Option<Process>>>,
    freed: Condvar,
}

impl Pool {
    /// `command` must lead to [`crate::serve`] with the same limits. Nothing is started yet.
    /// There is at most one child for each core, but room for no fewer than 4 and no more than 16.
    pub fn new(command: fn() -> io::Result<Command>, limits: Limits) -> Self {
        let places = std::thread::available_parallelism().map_or(1, usize::from).clamp(4, 16);
        let free = Mutex::new((0..places).map(|_| None).collect());
        Self { command, limits, free, freed: Condvar::new() }
    }

    /// The answer to the request that `parts` make up. Blocks, also while all children are busy.
    pub fn ask(&self, parts: &[&[u8]], limit_bytes: usize) -> Result<Vec<u8>, Failure> {
        let mut place = self.place();
        let mut used = place.process.take().filter(Process::is_young);
        loop {
            let is_fresh = used.is_none();
            let process = match used.take() {
                Some(process) => process,
                None => Process::start((self.command)()?, self.limits)?,
            };
            match process.ask(parts, limit_bytes) {
                Ok((process, answer)) => {
                    place.process = Some(process);
                    return answer;
                }
                // It may have ended while idle, or of what an earlier file did to it.
                Err(Lost::Died(_)) if !is_fresh => {}
                Err(Lost::Died(failure) | Lost::OverLimit(failure)) => return Err(failure),
            }
        }
    }

    fn place(&self) -> Place<'_> {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| free.is_empty());
        Place { pool: self, process: free.pop().flatten() }
    }
}

struct Place<'a> {
    pool: &'a Pool,
    process: Option<Process>,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.pool.free.lock().push(self.process.take());
        self.pool.freed.notify_one();
    }
}
