//! Three devices, their users, and every kind of mishap, all drawn from a seed.
//!
//! Once the mishaps stop, every device must come to hold what the server does, with all that a user
//! saved and nobody removed, and with nothing that nobody saved.
//!
//! `TIDEMARK_SEEDS=A..B` chooses the seeds, and `TIDEMARK_TRACE=1` prints what happens in them.

mod user;

use std::collections::BTreeSet;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use tidemark_protocol::wire::{Entry, Kind};
use tidemark_protocol::{Case, Code, Seq};
use tidemark_raft::kv;

use self::user::Users;
use super::fs::{Body, Fs, Ways};
use super::server::{Backend, Fate};
use super::{Device, World, crash};
use crate::sync::commit::namespace_of;
use crate::sync::engine::Engine;
use crate::sync::job::Job;
use crate::sync::names::is_conflicted_copy;
use crate::sync::server::Server;
use crate::sync::trees::Node;

/// The most in one storm. Short ones make failures that are easy to read.
const STEPS: usize = 400;

/// How often each mishap strikes. A seed leaves some out, so that the rest get their turn.
#[derive(Clone, Copy, Debug)]
struct Weather {
    /// The user acts between two of the engine's calls.
    race: f64,
    disk_error: f64,
    crash: f64,
    network: f64,
    lost_hint: f64,
    rollback: f64,
    trim: f64,
    /// Only the first device has a user, and no disk fails, so there is no excuse for a conflict.
    solo: bool,
}

/// What the hooks share with the main loop.
struct Dice {
    rng: SmallRng,
    weather: Weather,
    users: Users,
    backup: Option<kv::Memory>,
    /// The story so far.
    log: Vec<String>,
}

impl Dice {
    fn new(seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let solo = rng.random_bool(0.2);
        let mut maybe =
            |rate: f64| if rng.random_bool(0.6) { rate * rng.random::<f64>() } else { 0.0 };
        let weather = Weather {
            race: maybe(0.1),
            disk_error: if solo { 0.0 } else { maybe(0.04) },
            crash: if solo { 0.0 } else { maybe(0.02) },
            network: maybe(0.2),
            lost_hint: maybe(0.3),
            rollback: if solo { 0.0 } else { maybe(0.02) },
            trim: maybe(0.05),
            solo,
        };
        Self { rng, weather, users: Users::default(), backup: None, log: Vec::new() }
    }

    fn strikes(&mut self, rate: impl Fn(&Weather) -> f64) -> bool {
        self.rng.random_bool(rate(&self.weather))
    }

    fn user_acts(&mut self, device: &str, fs: &mut Fs) {
        if device == "x" || !self.weather.solo {
            let deed = self.users.act(&mut self.rng, fs);
            self.log.push(format!("{device}: user: {deed}"));
        }
    }

    fn shake_server(&mut self, server: &mut Backend) {
        if self.strikes(|weather| weather.trim) {
            server.trim(Seq(self.rng.random_range(0..=server.cursor().seq.0)));
            server.elect();
            self.log.push("server: trim".to_owned());
        }
        if self.strikes(|weather| weather.rollback) {
            self.log
                .push(format!("server: {}", self.backup.as_ref().map_or("back up", |_| "restore")));
            match self.backup.take() {
                Some(backup) => server.restore(backup),
                None => self.backup = Some(server.back_up()),
            }
        }
    }
}

struct Run {
    world: World,
    devices: [Device; 3],
    dice: Arc<Mutex<Dice>>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let world =
            World::new(*[Case::Insensitive, Case::Sensitive].choose(&mut dice.rng).unwrap());
        let ways = [Ways::LINUX, Ways::LINUX, Ways::LINUX, Ways::MAC, Ways::WINDOWS, Ways::FAT];
        let devices =
            ["x", "y", "z"].map(|name| world.device(name, *ways.choose(&mut dice.rng).unwrap()));
        let ways = devices.each_ref().map(|device| device.fs().ways);
        dice.log.push(format!("{:?} {:?} {ways:?}", dice.weather, world.server.lock().binding()));
        let run = Self { world, devices, dice: Arc::new(Mutex::new(dice)) };
        run.devices.iter().for_each(|device| run.hook(device));
        run
    }

    fn hook(&self, device: &Device) {
        let (shared, name) = (self.dice.clone(), device.name);
        device.disk.hook(move |call, path, fs| {
            let mut dice = shared.lock();
            if dice.strikes(|weather| weather.race) {
                dice.log.push(format!("{name}: before {call:?} {path}"));
                dice.user_acts(name, fs);
            }
            if dice.rng.random_bool(0.1) {
                // The system writes back on its own too.
                fs.after_power_cut = None;
            }
            if dice.strikes(|weather| weather.crash) {
                let is_power_cut = dice.rng.random();
                dice.log
                    .push(format!("{name}: crash at {call:?} {path}, power cut: {is_power_cut}"));
                if is_power_cut {
                    fs.cut_power();
                }
                crash();
            }
            if dice.strikes(|weather| weather.disk_error) {
                dice.log.push(format!("{name}: {call:?} {path} fails"));
                return Err(io::Error::other("injected"));
            }
            Ok(())
        });
        let shared = self.dice.clone();
        device.wire.hook(move |route, server| {
            let mut dice = shared.lock();
            dice.shake_server(server);
            if !dice.strikes(|weather| weather.network) {
                return Fate::Pass;
            }
            dice.log.push(format!("{name}: {route:?} fails"));
            let fates = [Fate::LoseRequest, Fate::LoseReply, Fate::Refuse(Code::StoreUnavailable)];
            *fates.choose(&mut dice.rng).unwrap()
        });
    }

    fn pick(&self, below: usize) -> usize {
        self.dice.lock().rng.random_range(0..below)
    }

    fn log(&self, line: String) {
        self.dice.lock().log.push(line);
    }

    fn storm(&mut self) {
        let mut offline = None;
        for _ in 0..STEPS >> self.pick(3) {
            let index = self.pick(3);
            match self.pick(100) {
                0..12 => self
                    .dice
                    .lock()
                    .user_acts(self.devices[index].name, &mut self.devices[index].fs()),
                12 => offline = [None, Some(index)][self.pick(2)],
                13 => self.kill(index),
                14 => self.meddle(index),
                15..25 => self.world.clock.advance(Duration::from_millis(1 << self.pick(12))),
                _ => (0..=self.pick(4)).for_each(|_| self.advance(index, offline != Some(index))),
            }
        }
    }

    /// A commit that was on its way may still arrive.
    fn kill(&mut self, index: usize) {
        self.log(format!("{}: killed", self.devices[index].name));
        let device = &mut self.devices[index];
        for job in device.jobs.drain(..) {
            if let Job::Commit(commit) = job {
                _ = device.wire.commit(namespace_of(&commit), commit);
            }
        }
        device.stop();
    }

    fn meddle(&mut self, index: usize) {
        let mut guard = self.dice.lock();
        let dice = &mut *guard;
        let deed = match dice.weather.solo || dice.rng.random() {
            true if index == 0 || !dice.weather.solo => {
                // Not even the ctime tells two writes in one tick apart.
                self.world.clock.advance(Duration::from_secs(3));
                dice.users.edit_stealthily(&mut dice.rng, &mut self.devices[index].fs())
            }
            true => return,
            false => dice.users.use_api(&mut dice.rng, &mut self.world.server.lock()),
        };
        dice.log.push(format!("{}: {deed}", self.devices[index].name));
    }

    /// One thing happens on a device: a job runs, a report or some hints arrive, or the engine steps.
    fn advance(&mut self, index: usize, is_online: bool) {
        self.world.clock.advance(Duration::from_millis(3));
        let (choice, which) = (self.pick(4), self.pick(60));
        let device = &mut self.devices[index];
        if choice == 0 {
            let mut events = std::mem::take(&mut device.fs().events);
            let mut dice = self.dice.lock();
            events.shuffle(&mut dice.rng);
            let late = events.split_off(which % (events.len() + 1));
            device.fs().events = late.into_iter().chain(events.first().cloned()).collect();
            events.retain(|_| !dice.strikes(|weather| weather.lost_hint));
            drop(dice);
            events.iter().for_each(|path| device.engine().hint(path));
        } else if !device.reports.is_empty() && (choice == 1 || device.jobs.is_empty()) {
            device.deliver_report(which % device.reports.len());
        } else if !device.jobs.is_empty() && is_online {
            let which = which % device.jobs.len();
            if let Job::Commit(commit) = &device.jobs[which] {
                self.dice.lock().log.push(format!(
                    "{}: sends {} ops",
                    device.name,
                    commit.ops.len()
                ));
            }
            return device.run_job(which);
        }
        device.step();
        self.log_activities(index);
    }

    fn log_activities(&mut self, index: usize) {
        let device = &mut self.devices[index];
        let lines = device.activities.drain(..).map(|it| format!("{}: {it:?}", device.name));
        self.dice.lock().log.extend(lines);
    }

    /// With no hint lost, no rescan may be needed.
    fn calm(&mut self) {
        self.log("calm".to_owned());
        for device in &self.devices {
            device.disk.unhook();
            device.wire.unhook();
        }
        if self.dice.lock().weather.lost_hint > 0.0 {
            self.world.clock.advance(Duration::from_secs(3600));
        }
        for round in 0.. {
            assert!(round < 10, "the devices never agree");
            let before = self.world.server.lock().cursor();
            for index in 0..3 {
                self.devices[index].run();
                self.log_activities(index);
            }
            if round > 0 && self.world.server.lock().cursor() == before {
                break;
            }
        }
        self.devices.iter_mut().for_each(Device::sync);
    }

    fn check(&self) {
        let server = self.world.server.lock();
        let entries = server.entries();
        let row = |it: &Entry| {
            let executable = it.version.as_ref().is_some_and(|version| version.executable);
            (it.path.clone(), server.content(it), executable && it.kind == Kind::File)
        };
        let expected: Vec<_> = entries.iter().map(row).collect();
        for device in &self.devices {
            let fs = device.fs();
            let held = fs.walk("").into_iter().map(|(path, inode)| match &inode.body {
                Body::Folder(_) => (path, None, false),
                Body::File(bytes) => (path, Some(bytes.clone()), inode.executable),
                Body::Symlink(target) => (path, Some(target.clone().into_bytes()), false),
            });
            let keeps_bit = !fs.ways.naming.windows;
            assert_eq!(
                comparable(held, keeps_bit),
                comparable(expected.clone(), keeps_bit),
                "{}",
                device.name
            );
            let staging = fs.listing(".tidemark/staging");
            assert!(!staging.iter().any(|line| line.contains(".old")), "{staging:?}");
        }
        let dice = self.dice.lock();
        let contents = expected.into_iter().filter_map(|(_, content, _)| content);
        dice.users.check(&contents.collect::<BTreeSet<_>>());
        let copies = entries.iter().filter(|it| it.name.as_ref().is_some_and(is_conflicted_copy));
        assert!(!dice.weather.solo || copies.count() == 0, "a conflict with nobody");
    }
}

/// Spells names so that those which stand for one entry on different disks are equal.
fn comparable(
    rows: impl IntoIterator<Item = (String, Option<Vec<u8>>, bool)>,
    keeps_bit: bool,
) -> Vec<String> {
    let lines = rows.into_iter().map(|(path, content, executable)| {
        let mut path = Case::Insensitive.fold(&path).replace('：', ":");
        while let Some(start) = path.find(" (name clash") {
            path.replace_range(start..=start + path[start..].find(')').unwrap(), "");
        }
        let content = content.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        format!("{path} {content:?} {}", executable && keeps_bit)
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

fn print_unsynced(device: &Device) {
    let Some(trees) = device.engine.as_ref().map(Engine::trees) else { return };
    for id in
        trees.ids().filter(|&id| trees[id].item().is_some() && !trees[id].is_plainly_in_sync())
    {
        let Node { local, remote, synced, skip, .. } = &trees[id];
        println!(
            "{}: {id:?} {}\n  {local:?}\n  {remote:?}\n  {synced:?} {skip:?}",
            device.name,
            trees.path(id)
        );
    }
}

/// Gives the story, or else says why the seed failed.
fn simulate(seed: u64) -> Result<Vec<String>, String> {
    let mut run = Run::new(seed);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        run.storm();
        run.calm();
        run.check();
    }));
    let log = std::mem::take(&mut run.dice.lock().log);
    if std::env::var_os("TIDEMARK_TRACE").is_some() {
        println!("{}", log.join("\n"));
        run.devices.iter().for_each(print_unsynced);
    }
    outcome.map(|()| log).map_err(|_| format!("TIDEMARK_SEEDS={seed}..{}", seed + 1))
}

#[test]
fn three_devices_converge_and_lose_nothing() {
    let seeds = std::env::var("TIDEMARK_SEEDS").unwrap_or_else(|_| "0..200".to_owned());
    let bounds = seeds.split_once("..").and_then(|(a, b)| Some((a.parse().ok()?, b.parse().ok()?)));
    let (first, end) = bounds.expect("TIDEMARK_SEEDS is a range, such as 0..1000");
    let failed: Vec<_> = (first..end).filter_map(|seed| simulate(seed).err()).take(10).collect();
    assert!(failed.is_empty(), "replay with TIDEMARK_TRACE=1 and one of {failed:#?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        let story = simulate(seed).unwrap();
        assert!(story.len() > 10);
        assert_eq!(simulate(seed).unwrap(), story);
    }
}
