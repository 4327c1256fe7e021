//! The child's side. It confines itself, since a hook before exec would force a fork of the server.

use std::io::{self, BufRead, Write};
use std::process::ExitCode;

use crate::{ANSWERED, Failure, Limits, OVER_LIMIT, PANICKED, UNREADABLE, read_frame, write_frame};

/// The child's whole life. Call it before starting any runtime, thread or logger.
pub fn serve(limits: Limits, answer: impl Fn(Vec<u8>) -> Result<Vec<u8>, Failure>) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("it {panic}");
        std::process::exit(PANICKED.into());
    }));
    match answer_all(limits, answer) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn answer_all(
    limits: Limits,
    answer: impl Fn(Vec<u8>) -> Result<Vec<u8>, Failure>,
) -> io::Result<()> {
    #[cfg(unix)]
    unix::confine(limits)?;
    let (mut stdin, mut stdout) = (io::stdin().lock(), io::stdout().lock());
    while !stdin.fill_buf()?.is_empty() {
        #[cfg(unix)]
        unix::grant_cpu_time(limits)?;
        let (outcome, bytes) = match answer(read_frame(&mut stdin, usize::MAX)?) {
            Ok(bytes) => (ANSWERED, bytes),
            Err(Failure::Unreadable(reason)) => (UNREADABLE, reason.into_bytes()),
            Err(Failure::Stopped(reason)) => (OVER_LIMIT, reason.into_bytes()),
            Err(Failure::NotStarted(error)) => return Err(error),
        };
        let limit_bytes = if outcome == ANSWERED { usize::MAX } else { crate::REASON_BYTES };
        stdout.write_all(&[outcome])?;
        write_frame(&mut stdout, &[&bytes[..bytes.len().min(limit_bytes)]])?;
    }
    Ok(())
}

#[cfg(unix)]
mod unix {
    use std::io;

    use rustix::process::{self, Resource, Rlimit};

    use crate::{LIFETIME, Limits};

    pub(super) fn confine(limits: Limits) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            limit(Resource::As, limits.address_space_bytes, limits.address_space_bytes)?;
            // A core handler behind a pipe ignores the size limit.
            process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?;
            process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
        }
        limit(Resource::Core, 0, 0)?;
        // It may have inherited a lower priority, which it has no right to raise.
        let niceness = limits.niceness.max(process::getpriority_process(None)?);
        Ok(process::setpriority_process(None, niceness)?)
    }

    /// The kernel counts from the start of the process, so the soft limit moves with each request.
    /// A hard limit cannot be raised, and covers the child's whole life.
    pub(super) fn grant_cpu_time(limits: Limits) -> io::Result<()> {
        let mut used = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `used` is a valid `timespec`, and the call keeps no pointer to it.
        if unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut used) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let grant = limits.cpu_seconds + 1;
        limit(Resource::Cpu, used.tv_sec as u64 + grant, LIFETIME.as_secs() + grant + 1)
    }

    fn limit(resource: Resource, soft: u64, hard: u64) -> io::Result<()> {
        let hard = hard.min(process::getrlimit(resource).maximum.unwrap_or(u64::MAX));
        let limit = Rlimit { current: Some(soft.min(hard)), maximum: Some(hard) };
        Ok(process::setrlimit(resource, limit)?)
    }
}
