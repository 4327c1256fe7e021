//! Threads and processes for background work, which give way to every request.

use std::process::Command;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use crate::service::joined;

/// Only its pool of blocking threads is used.
static POOL: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_current_thread();
    builder.thread_name("gentle").on_thread_start(lower_priority);
    builder.build().expect("it starts no thread yet")
});

/// Starts at once. Threads and processes that `work` starts inherit its priority.
pub(crate) fn gently<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> {
    joined(POOL.spawn_blocking(work))
}

/// This very program, even if an upgrade has replaced its file.
pub(crate) fn itself(subcommand: &str) -> std::io::Result<Command> {
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg(subcommand);
    Ok(command)
}

/// On Linux a thread has a priority of its own. Elsewhere this would slow the whole process.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    rustix::process::setpriority_process(Some(rustix::thread::gettid()), 15).ok();
}
