//! The flags that are settings. Each is remembered, so that a later `tidemark sync DIR` can never
//! turn a mirror into a two-way sync, or merge one namespace into another, by omission.

use std::num::NonZeroU64;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tidemark_client::sync::{Mode, Settings};
use tidemark_protocol::Path;

use crate::cli::remote::RemotePath;

#[derive(clap::Args)]
#[command(next_help_heading = "Settings (remembered in DIR/.tidemark/settings.toml)")]
pub(super) struct Flags {
    /// The namespace; your own drive by default
    #[arg(long, value_name = "NAME_OR_ID")]
    namespace: Option<String>,
    /// Names this device in histories and conflicted copies; the host's name by default
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// upload-only never changes the folder, and mirror never changes the server
    #[arg(long, value_parser = modes())]
    mode: Option<Mode>,
    /// Obey .gitignore files as well as .tidemarkignore
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    gitignore: Option<bool>,
    /// Sync only this path; repeat it for more
    #[arg(long, value_name = "PATH")]
    only: Vec<RemotePath>,
    /// Leave out this path; repeat it for more
    #[arg(long, value_name = "PATH")]
    exclude: Vec<RemotePath>,
    /// Forget the paths of --only and --exclude
    #[arg(long)]
    all: bool,
    /// Bytes a second, such as 2MB; 0 for no limit
    #[arg(long, value_name = "RATE")]
    upload_limit: Option<ByteSize>,
    /// Bytes a second, such as 2MB; 0 for no limit
    #[arg(long, value_name = "RATE")]
    download_limit: Option<ByteSize>,
    /// Days to keep deleted and replaced files in the local trash; 30 by default
    #[arg(long, value_name = "DAYS")]
    trash_days: Option<u16>,
}

fn modes() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(["two-way", "upload-only", "mirror"]).map(|name| match &*name {
        "upload-only" => Mode::UploadOnly,
        "mirror" => Mode::Mirror,
        _ => Mode::TwoWay,
    })
}

impl Flags {
    pub(super) fn over(self, saved: Settings, root: &std::path::Path) -> Result<Settings> {
        // The shell makes an absolute path of `~/Tidemark/videos`.
        let in_root = |path: Path| super::inside(root, format!("/{path}").as_ref()).unwrap_or(path);
        let paths = |given: Vec<RemotePath>, saved: Vec<Path>| match given.is_empty() && !self.all {
            true => saved,
            false => given.into_iter().map(|typed| in_root(typed.path)).collect(),
        };
        let rate = |given: Option<ByteSize>, saved| given.map_or(saved, |it| NonZeroU64::new(it.0));
        let settings = Settings {
            namespace: self.namespace.or(saved.namespace),
            device: self.device.or(saved.device),
            mode: self.mode.unwrap_or(saved.mode),
            gitignore: self.gitignore.unwrap_or(saved.gitignore),
            only: paths(self.only, saved.only),
            exclude: paths(self.exclude, saved.exclude),
            upload_limit: rate(self.upload_limit, saved.upload_limit),
            download_limit: rate(self.download_limit, saved.download_limit),
            trash_days: self.trash_days.unwrap_or(saved.trash_days),
        };
        ensure!(
            !settings.only.iter().chain(&settings.exclude).any(Path::is_empty),
            "--only and --exclude take a path inside the folder; --all syncs all of it"
        );
        super::device_name(settings.device.as_deref())?;
        Ok(settings)
    }
}
