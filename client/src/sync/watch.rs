//! Turns the system's file events into hints.

use std::path::{Component, Path};

use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
};

use super::names::{STATE_FOLDER, join};
use super::root::ANSWER_FILE;

pub(super) enum Signal {
    Changed(String),
    /// The user has answered.
    Answered,
    /// Events were lost, or a disk came or went. Some folders may have no watch.
    Disturbed,
    /// From now on, changes may go unheard.
    Deaf(String),
}

pub(super) struct Watcher(RecommendedWatcher);

impl Watcher {
    pub(super) fn start(
        root: &Path,
        signal: impl Fn(Signal) + Send + 'static,
    ) -> Result<Self, String> {
        let top = root.to_owned();
        let handle = move |event: notify::Result<Event>| match event {
            Ok(event) if event.need_rescan() => signal(Signal::Disturbed),
            Ok(event) if is_noise(&event) => {}
            Ok(event) => {
                event.paths.iter().filter_map(|path| interpret(&top, path)).for_each(&signal)
            }
            Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => {
                signal(Signal::Deaf(explain(&error)));
            }
            Err(error) => {
                error.paths.iter().filter_map(|path| interpret(&top, path)).for_each(&signal)
            }
        };
        let config =
            Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(handle, config).and_then(|mut watcher| {
            watcher.watch(root, RecursiveMode::Recursive)?;
            Ok(Self(watcher))
        });
        watcher.map_err(|error| explain(&error))
    }

    /// A new folder is reported before it is watched. This waits for the watcher's thread to get
    /// that far, so that nothing can fall between a scan of the folder and its watch.
    pub(super) fn catch_up(&mut self) {
        _ = self.0.configure(Config::default());
    }
}

/// Signals whenever a disk is mounted or unmounted at or below the root, which no file event tells.
#[cfg(target_os = "linux")]
pub(super) async fn watch_mounts(
    root: std::path::PathBuf,
    signal: impl Fn(Signal),
) -> std::io::Result<()> {
    use tokio::io::{Interest, unix::AsyncFd};
    const TABLE: &str = "/proc/self/mounts";
    let escaped = root.to_string_lossy().replace('\\', "\\134").replace(' ', "\\040");
    let ours = async || -> std::io::Result<Vec<String>> {
        let table = tokio::fs::read(TABLE).await?;
        Ok(String::from_utf8_lossy(&table)
            .lines()
            .filter(|line| line.contains(&escaped))
            .map(str::to_owned)
            .collect())
    };
    let file = std::fs::File::open(TABLE)?;
    // SAFETY: a `File` owns its descriptor, and keeps the same one open until it is dropped.
    let table = unsafe { AsyncFd::register_with_interest(file, Interest::PRIORITY) }?;
    let mut known = ours().await?;
    loop {
        table.ready(Interest::PRIORITY).await?.clear_ready();
        if std::mem::replace(&mut known, ours().await?) != known {
            signal(Signal::Disturbed);
        }
    }
}

/// Elsewhere the system's own file events cover it.
#[cfg(not(target_os = "linux"))]
pub(super) async fn watch_mounts(_: std::path::PathBuf, _: impl Fn(Signal)) -> std::io::Result<()> {
    Ok(())
}

fn explain(error: &notify::Error) -> String {
    match error.kind {
        notify::ErrorKind::MaxFilesWatch => {
            "the system is out of watches; raise fs.inotify.max_user_watches".to_owned()
        }
        _ => format!("cannot watch the folder: {error}"),
    }
}

/// Windows also reports each folder whose children changed, and a hint covers all that is below.
fn is_noise(event: &Event) -> bool {
    cfg!(windows)
        && event.kind == EventKind::Modify(notify::event::ModifyKind::Any)
        && event.paths.iter().all(|path| path.is_dir())
}

fn interpret(root: &Path, path: &Path) -> Option<Signal> {
    let relative = path.strip_prefix(root).ok()?;
    if let Ok(inner) = relative.strip_prefix(STATE_FOLDER) {
        return match inner.to_str()? {
            "" => Some(Signal::Changed(STATE_FOLDER.to_owned())),
            name => (name == ANSWER_FILE).then_some(Signal::Answered),
        };
    }
    // A name that is not Unicode is found by listing its folder.
    let names = relative.components().map_while(|name| match name {
        Component::Normal(name) => name.to_str(),
        _ => None,
    });
    Some(Signal::Changed(names.fold(String::new(), |path, name| join(&path, name))))
}
