//! A root's settings, kept in `.tidemark/settings.toml`.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};
use tidemark_protocol::Path;

use super::trees::Side;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A name or an id. The account's own by default.
    pub namespace: Option<String>,
    /// Names versions and conflicted copies. The host's name by default.
    pub device: Option<String>,
    pub mode: Mode,
    /// Obey `.gitignore` files too.
    pub gitignore: bool,
    /// If there are any, only these paths are synced.
    pub only: Vec<Path>,
    pub exclude: Vec<Path>,
    /// In bytes a second, as is `download_limit`.
    pub upload_limit: Option<NonZeroU64>,
    pub download_limit: Option<NonZeroU64>,
    pub trash_days: u16,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: None,
            device: None,
            mode: Mode::default(),
            gitignore: false,
            only: Vec::new(),
            exclude: Vec::new(),
            upload_limit: None,
            download_limit: None,
            trash_days: 30,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    TwoWay,
    /// Never changes the folder.
    UploadOnly,
    /// Never changes the server.
    Mirror,
}

impl Mode {
    pub(super) fn changes(self, side: Side) -> bool {
        !matches!((self, side), (Self::UploadOnly, Side::Local) | (Self::Mirror, Side::Remote))
    }
}
