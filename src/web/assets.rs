//! The embedded files, and the page that names them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};

static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/web/app");

pub(super) static ASSETS: LazyLock<Assets> = LazyLock::new(Assets::new);

/// All the style sheets, in the order of their names. No file has this path.
const STYLES: &str = "styles.css";

pub(super) struct Assets {
    /// A hash of all the files.
    pub(super) edition: String,
    /// In its URLs, `@` stands for the edition.
    pub(super) page: &'static str,
    files: BTreeMap<&'static str, &'static str>,
    styles: String,
}

impl Assets {
    fn new() -> Self {
        let (mut files, mut folders) = (BTreeMap::new(), vec![&FOLDER]);
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            let texts = folder.files().filter_map(|it| it.path().to_str().zip(it.contents_utf8()));
            files.extend(texts);
        }
        let mut hasher = blake3::Hasher::new();
        for (path, text) in &files {
            hasher.update(path.as_bytes()).update(&[0]).update(text.as_bytes());
        }
        let edition = hasher.finalize().to_hex()[..16].to_owned();
        let sheets = files.iter().filter(|(path, _)| path.ends_with(".css"));
        let styles = sheets.map(|(_, text)| *text).collect();
        Self { edition, page: files["index.html"], files, styles }
    }

    /// With its media type.
    pub(super) fn get(&self, path: &str) -> Option<(&'static str, &str)> {
        let content_type = match path.rsplit_once('.')?.1 {
            "js" => "text/javascript; charset=utf-8",
            "svg" => "image/svg+xml",
            _ => return (path == STYLES).then_some(("text/css; charset=utf-8", &self.styles)),
        };
        Some((content_type, self.files.get(path)?))
    }
}
