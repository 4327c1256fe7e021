//! Drives the engine in the real world: a thread for each job, and one queue of what happens.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant, SystemTime};

use tidemark_protocol::wire::Namespace;
use tidemark_protocol::{Hash, Path, Time};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::engine::{Config, Engine, Purpose};
use super::error::{Error, Result};
use super::job::{Clock, Env, Report};
use super::root::{Answer, Lock, Root};
use super::server::Connection;
use super::settings::Settings;
use super::status::{Activity, State, Status};
use super::store::Binding;
use super::watch::{Signal, Watcher, watch_mounts};
use crate::Client;

/// How often the status is renewed while there is work.
const TICK: Duration = Duration::from_millis(200);

/// How often the disk is scanned if it cannot be watched.
const POLL: Duration = Duration::from_secs(10);

/// Between attempts to open a root again.
const PAUSE: Duration = Duration::from_secs(1);

/// Events taken in before the engine gets its turn.
const EVENTS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    Stopped,
    /// Or until the server has been out of reach for the client's patience.
    Settled,
    /// The same, but nothing is changed on either side.
    Rehearsed,
}

pub trait Observer {
    fn activity(&mut self, activity: Activity);

    /// Called when the status has changed, at most a few times a second.
    fn status(&mut self, status: &Status);
}

pub struct Session {
    pub root: Root,
    pub client: Client,
    pub namespace: Namespace,
    pub settings: Settings,
    /// Left out as well, whatever the settings say.
    pub private: Vec<Path>,
    pub device: String,
    pub until: Until,
    pub answer: Option<Answer>,
    /// Ends the session at once. That is as safe as any crash.
    pub stop: CancellationToken,
}

enum Event {
    Report(Report),
    Signal(Signal),
    Stop,
}

impl Session {
    /// Blocks, so it belongs off the runtime's workers. Only a dry run may lack the lock.
    ///
    /// A session that runs until stopped never fails: it pauses, says why, and tries again.
    pub fn run(
        mut self,
        mut lock: Option<Lock>,
        runtime: &Handle,
        observer: &mut dyn Observer,
    ) -> Result<Status> {
        let (mut paused, fingerprint) = (Status::default(), self.root.fingerprint());
        let mut outcome = self.attempt(runtime, observer);
        loop {
            let error = match outcome {
                Err(error) if self.until == Until::Stopped => error,
                outcome => return outcome,
            };
            let trouble = Some(error.to_string());
            if paused.trouble != trouble {
                paused = Status { state: State::Paused, trouble, ..Status::default() };
                observer.status(&paused);
            }
            if matches!(error, Error::RootGone(_)) {
                // It would keep the disk from being unmounted.
                lock = None;
            } else if lock.is_some() {
                self.root.publish(&paused);
            }
            let pause = async { tokio::time::timeout(PAUSE, self.stop.cancelled()).await };
            if runtime.block_on(pause).is_ok() {
                return Ok(paused);
            }
            let relocked = lock.take().map_or_else(|| self.relock(fingerprint), Ok);
            outcome = relocked.and_then(|relocked| {
                lock = Some(relocked);
                self.check_binding()?;
                self.attempt(runtime, observer)
            });
        }
    }

    /// If only the state has gone, as after `git clean`, the sync starts afresh and merges.
    fn relock(&self, fingerprint: Option<u64>) -> Result<Lock> {
        if self.root.has_state() || fingerprint.is_none() || self.root.fingerprint() != fingerprint
        {
            return self.root.relock();
        }
        let lock = self.root.lock()?;
        self.root.save_settings(&self.settings)?;
        Ok(lock)
    }

    /// The folder that has come back may be another root.
    fn check_binding(&self) -> Result<()> {
        match self.root.store(Purpose::DryRun)?.binding()? {
            Some(binding) if binding.namespace != self.namespace.namespace_id => {
                Err(Error::RootGone(std::io::Error::other(
                    "the one in its place syncs another namespace",
                )))
            }
            _ => Ok(()),
        }
    }

    fn attempt(&mut self, runtime: &Handle, observer: &mut dyn Observer) -> Result<Status> {
        let (sender, events) = mpsc::channel();
        let server = Connection {
            client: self.client.clone(),
            runtime: runtime.clone(),
            stop: self.stop.child_token(),
            unlimited_at: Default::default(),
        };
        let (stopped, wake) = (server.stop.clone(), sender.clone());
        runtime.spawn(async move {
            stopped.cancelled().await;
            _ = wake.send(Event::Stop);
        });
        if self.until == Until::Stopped {
            let sender = sender.clone();
            let mounts = watch_mounts(self.root.path().to_owned(), move |signal| {
                _ = sender.send(Event::Signal(signal))
            });
            runtime.spawn(server.stop.clone().run_until_cancelled_owned(mounts));
        }
        let end_jobs = server.stop.clone().drop_guard();
        let env = self.root.env()?;
        let mut driver = Driver {
            engine: self.open(env.clone())?,
            session: self,
            watcher: None,
            deaf: None,
            is_disturbed: false,
            status: None,
            status_at: Duration::ZERO,
            observer,
            env,
            sender,
            events,
        };
        driver.watch();
        thread::scope(|scope| {
            let _end_jobs = end_jobs;
            driver.drive(scope, &server)
        })
    }

    /// One for each folder on each device, without telling the server where the folder is.
    fn device_id(&self) -> String {
        let place = [self.device.as_bytes(), self.root.path().as_os_str().as_encoded_bytes()];
        Hash::of(&place.join(&0)).to_string()[..12].to_owned()
    }

    fn open(&mut self, env: Env) -> Result<Engine> {
        let purpose = match self.until {
            Until::Stopped => Purpose::Follow,
            Until::Settled => Purpose::Once,
            Until::Rehearsed => Purpose::DryRun,
        };
        let config = Config {
            binding: Binding { namespace: self.namespace.namespace_id, case: self.namespace.case },
            settings: Settings {
                exclude: [&self.settings.exclude[..], &self.private].concat(),
                ..self.settings.clone()
            },
            device: self.device.clone(),
            device_id: self.device_id(),
            purpose,
            salt: rand::random(),
        };
        let mut engine = Engine::open(env, self.root.store(purpose)?, config)?;
        if purpose != Purpose::DryRun {
            // One that was left for an earlier run was not about what is held now.
            self.root.take_answer();
        }
        self.answer.take().into_iter().for_each(|answer| engine.answer(answer));
        Ok(engine)
    }
}

struct Driver<'a> {
    session: &'a Session,
    engine: Engine,
    env: Env,
    observer: &'a mut dyn Observer,
    sender: Sender<Event>,
    events: Receiver<Event>,
    watcher: Option<Watcher>,
    /// Why the disk is polled, and when next.
    deaf: Option<(String, Duration)>,
    is_disturbed: bool,
    status: Option<Status>,
    status_at: Duration,
}

impl Driver<'_> {
    fn watch(&mut self) {
        if self.session.until == Until::Stopped {
            self.watcher = None;
            let sender = self.sender.clone();
            let send = move |signal| _ = sender.send(Event::Signal(signal));
            match Watcher::start(self.session.root.path(), send) {
                Ok(watcher) => self.watcher = Some(watcher),
                Err(why) => self.signal(Signal::Deaf(why)),
            }
        }
    }

    fn drive<'s>(&mut self, scope: &'s Scope<'s, '_>, server: &'s Connection) -> Result<Status> {
        self.report();
        loop {
            for job in self.engine.step()? {
                let (disk, sender) = (self.env.disk.clone(), self.sender.clone());
                scope.spawn(move || _ = sender.send(Event::Report(job.run(&*disk, server))));
            }
            let unwatched = self.engine.take_unwatched() && self.watcher.is_some();
            if std::mem::take(&mut self.is_disturbed) || unwatched {
                self.watch();
                self.engine.hint("");
            }
            self.engine.take_activities().into_iter().for_each(|it| self.observer.activity(it));
            let is_settled = self.engine.is_settled();
            let outage = self.engine.outage().cloned();
            if self.session.until != Until::Stopped && (is_settled || outage.is_some()) {
                let status = self.report();
                return outage.map_or(Ok(status), |error| Err(Error::Server(error)));
            }
            let now = self.env.clock.elapsed();
            let is_reported = self.status_at + TICK <= now;
            if is_reported {
                self.report();
            }
            let is_quiet = is_reported && (is_settled || outage.is_some());
            let tick = (!is_quiet).then_some(self.status_at + TICK);
            let poll = self.deaf.as_ref().map(|&(_, at)| at);
            let deadline = tick.into_iter().chain(poll).fold(self.engine.deadline(), Ord::min);
            if !self.wait(deadline.saturating_sub(now)) {
                return Ok(self.report());
            }
        }
    }

    /// Takes in what has happened, or waits for it. Says whether to go on.
    fn wait(&mut self, timeout: Duration) -> bool {
        let mut next = self.events.recv_timeout(timeout);
        let mut is_hinted = false;
        for taken in 1.. {
            match next {
                Ok(Event::Report(report)) => self.engine.absorb(report),
                Ok(Event::Signal(signal)) => {
                    is_hinted = true;
                    self.signal(signal);
                }
                Ok(Event::Stop) => return false,
                Err(_) => break,
            }
            if taken == EVENTS {
                break;
            }
            next = self.events.try_recv().map_err(|_| RecvTimeoutError::Timeout);
        }
        if let Some(watcher) = self.watcher.as_mut().filter(|_| is_hinted) {
            watcher.catch_up();
        }
        let now = self.env.clock.elapsed();
        if let Some((_, at)) = self.deaf.as_mut().filter(|(_, at)| *at <= now) {
            *at = now + POLL;
            self.engine.hint("");
            self.signal(Signal::Answered);
        }
        true
    }

    fn signal(&mut self, signal: Signal) {
        match signal {
            Signal::Changed(path) => self.engine.hint(&path),
            Signal::Disturbed => self.is_disturbed = true,
            Signal::Answered => {
                self.session.root.take_answer().into_iter().for_each(|it| self.engine.answer(it));
            }
            Signal::Deaf(why) => _ = self.deaf.get_or_insert((why, Duration::ZERO)),
        }
    }

    fn report(&mut self) -> Status {
        let mut status = self.engine.status();
        let polling = |(why, _): &(String, _)| format!("{why}; scanning every {POLL:?} instead");
        status.trouble = status.trouble.or(self.deaf.as_ref().map(polling));
        self.status_at = self.env.clock.elapsed();
        if self.status.as_ref() != Some(&status) {
            if self.session.until != Until::Rehearsed {
                self.session.root.publish(&status);
            }
            self.observer.status(&status);
            self.status = Some(status.clone());
        }
        status
    }
}

pub(super) struct SystemClock(Instant);

impl SystemClock {
    pub(super) fn new() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Time {
        SystemTime::now().into()
    }

    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }
}
