//! Settles what a run will do, and which faults cannot be had here and why.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;

use crate::cluster::{Blueprint, disk};
use crate::nemesis::Fault;
use crate::options::{Options, StoreKind};
use crate::workload::Kind;

pub(crate) struct Plan<'a> {
    pub options: &'a Options,
    pub seed: u64,
    pub length: Duration,
    pub binary: PathBuf,
    pub out: PathBuf,
    pub workloads: Vec<Kind>,
    pub faults: Vec<Fault>,
    left_out: Vec<(Fault, String)>,
    store: StoreKind,
}

impl<'a> Plan<'a> {
    /// Makes the run's folder, and moves this thread to mounts of its own if a fault needs disks.
    pub(crate) fn new(options: &'a Options) -> Result<Self> {
        let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let binary = options.binary.canonicalize().with_context(|| {
            format!(
                "there is no {}; run `make release`, or give --binary",
                options.binary.display()
            )
        })?;
        let out = options
            .out
            .join(format!("{}-{seed}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S")));
        fs::create_dir_all(out.join("scratch"))?;
        fs::write(out.join("seed"), format!("{seed}\n"))?;
        let is_even = seed.is_multiple_of(2);
        let mut plan = Self {
            options,
            seed,
            length: Duration::from_secs(options.seconds),
            binary,
            out: out.canonicalize()?,
            workloads: Kind::chosen(options),
            faults: Vec::new(),
            left_out: Vec::new(),
            store: options.store.unwrap_or(if is_even { StoreKind::Folder } else { StoreKind::S3 }),
        };
        if plan.has_regions() {
            plan.faults.extend(faketime().map(|_| Fault::Clock));
            plan.left_out.extend(plan.obstacle(Fault::Clock).map(|why| (Fault::Clock, why.into())));
        } else if options.url.is_empty() {
            plan.choose_faults()?;
        }
        Ok(plan)
    }

    /// That workload has a trial to itself.
    pub(crate) fn has_regions(&self) -> bool {
        self.workloads.is_empty()
    }

    fn choose_faults(&mut self) -> Result<()> {
        let named = &self.options.fault;
        let mut wanted = Fault::value_variants().to_vec();
        wanted.retain(|fault| named.is_empty() || named.contains(fault));
        let needs_disks = wanted.iter().any(|&fault| self.needs_disks(fault));
        let no_disks = needs_disks.then(|| disk::enable(&self.scratch()).err()).flatten();
        for fault in wanted {
            let obstacle = match &no_disks {
                Some(why) if self.needs_disks(fault) => Some(format!("{why:#}")),
                _ => self.obstacle(fault).map(str::to_owned),
            };
            match obstacle {
                None => self.faults.push(fault),
                Some(why) if named.is_empty() => self.left_out.push((fault, why)),
                Some(why) => bail!("the fault `{fault}` cannot be had here: {why}"),
            }
        }
        Ok(())
    }

    fn needs_disks(&self, fault: Fault) -> bool {
        matches!(fault, Fault::PowerCut | Fault::Blackout | Fault::FullDisk)
            || (matches!(fault, Fault::SlowStore | Fault::FailingStore)
                && self.store == StoreKind::Folder)
    }

    fn obstacle(&self, fault: Fault) -> Option<&'static str> {
        use Fault::*;
        match fault {
            Kill | Stop | Pause | PowerCut | Blackout | FullDisk => None,
            SlowStore | FailingStore => None,
            Clock => faketime().is_none().then_some("it needs libfaketime (scripts/setup jepsen)"),
            _ => (self.options.nodes < 3).then_some("it needs three nodes"),
        }
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.out.join("scratch")
    }

    pub(crate) fn blueprint(&self) -> Blueprint<'_> {
        Blueprint {
            binary: &self.binary,
            nodes: self.options.nodes.into(),
            store: self.store,
            settings: self.workloads.first().map_or(&[], |kind| kind.settings),
            length: self.length,
            has_disks: self.faults.iter().any(|&fault| self.needs_disks(fault)),
            faketime: faketime().filter(|_| self.faults.contains(&Fault::Clock)),
        }
    }
}

fn faketime() -> Option<PathBuf> {
    tidemark_testbed::tool("libfaketimeMT.so.1")
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Options { nodes, seconds, rate, url, .. } = self.options;
        write!(
            f,
            "Seed {}: {seconds} s at {rate} steps a second for each workload, on ",
            self.seed
        )?;
        match (url.len(), self.store) {
            (0, StoreKind::Folder) => write!(f, "{nodes} nodes and a folder.")?,
            (0, StoreKind::S3) => write!(f, "{nodes} nodes and a bucket.")?,
            (count, _) => write!(f, "{count} nodes of yours, with no faults.")?,
        }
        self.left_out.iter().try_for_each(|(fault, why)| write!(f, "\nLeft out {fault}: {why}."))
    }
}
