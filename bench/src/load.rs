//! The load generator that every system faces: a closed loop, in which each worker sends its next
//! request when the last is answered. The first error ends the load.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until, timeout};

use crate::report::quantile;
use crate::rig::Scale;

/// How long after the end of a load its last answers may come.
const DRAIN_LIMIT: Duration = Duration::from_secs(60);

pub(crate) struct Measured {
    pub(crate) per_second: f64,
    pub(crate) median_seconds: f64,
    pub(crate) p99_seconds: f64,
}

/// Warms up, then measures. The workers come back, so that their work can be checked.
pub(crate) async fn measure<W: 'static>(
    scale: &Scale,
    workers: Vec<W>,
    step: impl AsyncFn(&mut W) -> Result<()> + Copy + 'static,
) -> Result<(Vec<W>, Measured)> {
    let (workers, ..) = beside(sleep(scale.warm_up), Duration::ZERO, workers, step).await?;
    let (workers, measured, ()) = beside(sleep(scale.load), Duration::ZERO, workers, step).await?;
    Ok((workers, measured))
}

/// Measures for as long as `work` takes, with each worker sending at most once in a `period`. The
/// clock runs until the last answer, so every request that was sent counts.
pub(crate) async fn beside<W: 'static, T>(
    work: impl Future<Output = T>,
    period: Duration,
    workers: Vec<W>,
    step: impl AsyncFn(&mut W) -> Result<()> + Copy + 'static,
) -> Result<(Vec<W>, Measured, T)> {
    let (started, is_over) = (Instant::now(), Rc::new(Cell::new(false)));
    let mut tasks = JoinSet::new();
    for mut worker in workers {
        let is_over = is_over.clone();
        tasks.spawn_local(async move {
            let mut latencies = Vec::new();
            loop {
                let sent = Instant::now();
                step(&mut worker).await?;
                latencies.push(sent.elapsed().as_secs_f64());
                if is_over.get() {
                    return anyhow::Ok((worker, latencies));
                }
                if !period.is_zero() {
                    sleep_until((sent + period.mul_f64(rand::random_range(0.0..2.0))).into()).await;
                }
            }
        });
    }
    let result = work.await;
    is_over.set(true);
    let (mut workers, mut latencies) = (Vec::new(), Vec::new());
    while let Some(task) =
        timeout(DRAIN_LIMIT, tasks.join_next()).await.context("a request hangs")?
    {
        let (worker, own) = task??;
        workers.push(worker);
        latencies.extend(own);
    }
    let measured = Measured {
        per_second: latencies.len() as f64 / started.elapsed().as_secs_f64(),
        median_seconds: quantile(&latencies, 0.5),
        p99_seconds: quantile(&latencies, 0.99),
    };
    Ok((workers, measured, result))
}

/// In seconds.
pub(crate) async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<(f64, T)> {
    let started = Instant::now();
    let result = work.await?;
    Ok((started.elapsed().as_secs_f64(), result))
}
