//! The real engine and the real state machine, on a simulated disk, network and clock.
//!
//! Nothing here has a thread or reads the time, so a run is a function of what its test does.
//! `cases` scripts one mishap at a time, and `chaos` draws thousands from a seed.

mod cases;
mod chaos;
mod disk;
mod fs;
mod server;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex};
use tidemark_protocol::{Case, Time};

use self::disk::SimDisk;
use self::fs::{Fs, Ways};
use self::server::{Backend, Wire};
use super::engine::{Config, Engine, Purpose};
use super::job::{Clock, Env, Job, Report};
use super::settings::Settings;
use super::status::{Activity, State, Status};
use super::store::Store;

/// Longer than any retry's pause, and shorter than the periodic rescan.
const HORIZON: Duration = Duration::from_secs(120);

#[derive(Default)]
struct SimClock(AtomicU64);

impl SimClock {
    fn advance(&self, by: Duration) {
        self.0.fetch_add(by.as_nanos() as u64, Ordering::Relaxed);
    }
}

impl Clock for SimClock {
    /// From 2026-03-04.
    fn now(&self) -> Time {
        Time::from_unix_nanos(1_772_600_000_000_000_000 + self.elapsed().as_nanos() as i128)
    }

    fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::Relaxed))
    }
}

/// Ends the device's process where it stands. A hook may call it.
fn crash() -> ! {
    panic::resume_unwind(Box::new(Crash))
}

struct Crash;

struct World {
    clock: Arc<SimClock>,
    server: Arc<Mutex<Backend>>,
}

impl World {
    fn new(case: Case) -> Self {
        let clock = Arc::new(SimClock::default());
        Self { server: Arc::new(Mutex::new(Backend::new(7, case, clock.clone()))), clock }
    }

    fn device(&self, name: &'static str, ways: Ways) -> Device {
        Device {
            name,
            settings: Settings::default(),
            purpose: Purpose::Follow,
            disk: Arc::new(SimDisk::new(Fs::new(ways, self.clock.clone()))),
            wire: Wire::new(self.server.clone()),
            clock: self.clock.clone(),
            store: None,
            engine: None,
            starts: 0,
            jobs: Vec::new(),
            reports: Vec::new(),
            activities: Vec::new(),
            error: None,
        }
    }
}

struct Device {
    name: &'static str,
    /// Takes effect at the next start, as does `purpose`.
    settings: Settings,
    purpose: Purpose,
    disk: Arc<SimDisk>,
    wire: Wire,
    clock: Arc<SimClock>,
    /// While the engine is stopped.
    store: Option<Store>,
    engine: Option<Engine>,
    starts: u64,
    jobs: Vec<Job>,
    reports: Vec<Report>,
    activities: Vec<Activity>,
    /// What last stopped the engine.
    error: Option<String>,
}

impl Device {
    /// The user's hands.
    fn fs(&self) -> MappedMutexGuard<'_, Fs> {
        self.disk.fs()
    }

    fn engine(&mut self) -> &mut Engine {
        self.engine.get_or_insert_with(|| {
            self.starts += 1;
            let config = Config {
                binding: self.wire.backend().binding(),
                settings: self.settings.clone(),
                device: self.name.to_owned(),
                device_id: self.name.to_owned(),
                purpose: self.purpose,
                salt: xxhash_rust::xxh3::xxh3_64_with_seed(self.name.as_bytes(), self.starts),
            };
            let store = self.store.take().unwrap_or_else(|| Store::in_memory().unwrap());
            let env = Env { disk: self.disk.clone(), clock: self.clock.clone() };
            Engine::open(env, store, config).unwrap()
        })
    }

    /// Whatever was not saved is lost.
    fn stop(&mut self) {
        self.store = self.engine.take().map(Engine::into_store).or(self.store.take());
        self.jobs.clear();
        self.reports.clear();
    }

    fn surviving<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        match panic::catch_unwind(AssertUnwindSafe(|| work(self))) {
            Ok(value) => Some(value),
            Err(cause) if cause.is::<Crash>() => {
                self.stop();
                self.error = Some("crashed".to_owned());
                None
            }
            Err(cause) => panic::resume_unwind(cause),
        }
    }

    fn step(&mut self) {
        self.engine();
        match self.surviving(|device| device.engine().step()) {
            Some(Ok(jobs)) => {
                let activities = self.engine().take_activities();
                self.jobs.extend(jobs);
                self.activities.extend(activities);
            }
            Some(Err(error)) => {
                self.stop();
                self.error = Some(error.to_string());
            }
            None => {}
        }
    }

    fn run_job(&mut self, index: usize) {
        let job = self.jobs.remove(index);
        let report = self.surviving(|device| job.run(&*device.disk, &device.wire));
        self.reports.extend(report);
    }

    fn deliver_report(&mut self, index: usize) {
        let report = self.reports.remove(index);
        self.engine().absorb(report);
    }

    fn deliver_hints(&mut self) {
        let events = std::mem::take(&mut self.fs().events);
        events.iter().for_each(|path| self.engine().hint(path));
    }

    /// A long poll returns once there is something to hear.
    fn next_job(&self) -> Option<usize> {
        let head = self.wire.backend().cursor();
        self.jobs.iter().position(|job| !matches!(job, Job::Listen(cursor, _) if *cursor == head))
    }

    /// Runs until the next job is one that `pause` picks, or the engine stops, or nothing is due
    /// before the horizon. Says whether it paused.
    fn run_until(&mut self, pause: impl Fn(&Job) -> bool) -> bool {
        let horizon = self.clock.elapsed() + HORIZON;
        self.error = None;
        for _ in 0..20_000 {
            self.deliver_hints();
            while !self.reports.is_empty() {
                self.deliver_report(0);
            }
            self.step();
            match self.next_job() {
                Some(index) if pause(&self.jobs[index]) => return true,
                Some(index) => self.run_job(index),
                None if self.error.is_some() => return false,
                None if !self.fs().events.is_empty() => {}
                None if self.engine().deadline() > horizon => return false,
                None => {
                    let deadline = self.engine().deadline();
                    self.clock.advance(deadline - self.clock.elapsed());
                }
            }
            if self.error.is_some() {
                return false;
            }
        }
        panic!("{} never rests: {:?}", self.name, self.activities.last_chunk::<6>());
    }

    fn run(&mut self) -> Status {
        self.run_until(|_| false);
        self.engine.as_ref().map(Engine::status).unwrap_or_default()
    }

    #[track_caller]
    fn sync(&mut self) {
        let status = self.run();
        assert_eq!(
            (status.state, &self.error),
            (State::InSync, &None),
            "{}: {status:?}",
            self.name
        );
    }
}
