//! Keeps a folder and a namespace alike. It removes or overwrites local bytes only if the server
//! holds them, and even then keeps them in a local trash.
//!
//! ```text
//!  disk ──scan──▶ local tree ─┐             ┌─▶ apply ──────────────▶ disk
//!                 synced tree ─┼─▶ planner ──┼─▶ upload, download
//! server ─feed─▶ remote tree ─┘             └─▶ commit ─────────────▶ server
//! ```
//!
//! A drive's mounts are folders in the same trees. Each namespace has its own feed, and its own
//! commits and transfers.
//!
//! The `engine` owns the trees, on one thread, and is the only one to scan or change the folder, so
//! a scan never races with its own work. Whatever waits on the network is a `job`, which runs
//! elsewhere and reports back. The engine knows the disk, the server and the clock only as traits:
//! [`Root`] gives it the real ones, and the tests simulated ones.

mod agenda;
mod apply;
mod commit;
mod content;
mod disk;
mod download;
mod engine;
mod error;
mod feed;
mod feeds;
mod heal;
mod hints;
mod job;
mod names;
mod plan;
mod root;
mod rules;
mod run;
mod scan;
mod server;
mod settings;
#[cfg(test)]
mod sim;
mod status;
mod store;
mod trash;
mod trees;
mod upload;
mod watch;

pub use error::Error;
pub use names::STATE_FOLDER;
pub use root::{Answer, Lock, Root};
pub use rules::IGNORE_FILE;
pub use run::{Observer, Session, Until};
pub use settings::{Mode, Settings};
pub use status::{Action, Activity, Held, Progress, State, Status};
