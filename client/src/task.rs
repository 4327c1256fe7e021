//! Work that starts at once, whether or not its result is being awaited. A panic in it goes on in
//! the caller.

use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

/// Dropping the result cancels the work.
pub(crate) fn spawn<F>(work: F) -> impl Future<Output = F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    join(tokio::spawn(work))
}

pub(crate) fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> {
    join(tokio::task::spawn_blocking(work))
}

fn join<T>(handle: JoinHandle<T>) -> impl Future<Output = T> {
    let handle = AbortOnDropHandle::new(handle);
    async {
        match handle.await.map_err(|error| error.try_into_panic()) {
            Ok(output) => output,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the caller too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
