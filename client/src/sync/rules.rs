//! What is left out of a sync: litter, what ignore files name, and what was not selected.
//!
//! A verdict is for one entry whose folder is included, as in git: nothing can be brought back from
//! below an ignored folder. The nearest file that has a say decides, and the defaults come last.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use tidemark_protocol::{Case, Name};

use super::names::{is_state_folder, join};
use super::settings::Settings;
use super::trees::{NodeId, Side, Skip, Trees};

pub const IGNORE_FILE: &str = ".tidemarkignore";
const GIT_IGNORE_FILE: &str = ".gitignore";

pub(super) const IGNORE_FILE_BYTES: u64 = 1 << 20;

/// What systems and editors leave lying about. docs/sync.md lists the same.
static LITTER: LazyLock<Gitignore> = LazyLock::new(|| {
    let patterns = [
        ".DS_Store ._* .Spotlight-V100 .Trashes .fseventsd .TemporaryItems",
        "Thumbs.db ehthumbs.db [Dd]esktop.ini $RECYCLE.BIN",
        ".Trash-* .fuse_hidden* .nfs0* .goutputstream-* lost+found",
        "~$* ~*.tmp .~lock.*# *~ .*.sw[o-px] .#* \\#*# *.kate-swp *___jb_tmp___ *___jb_old___",
        "*.crdownload *.crswap",
    ];
    let lines = patterns.iter().flat_map(|group| group.split(' '));
    compile(lines, Case::Sensitive, |_, _| unreachable!("the defaults are valid"))
});

fn compile<'a>(
    lines: impl Iterator<Item = &'a str>,
    case: Case,
    mut complain: impl FnMut(usize, ignore::Error),
) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");

    for (line, number) in lines.zip(1..) {
        if let Err(error) = builder.add_line(None, &case.fold(line)) {
            complain(number, error);
        }
    }
    builder.build().unwrap_or_else(|error| {
        complain(1, error);
        Gitignore::empty()
    })
}

/// One ignore file, as read from the disk.
#[derive(PartialEq)]
pub(super) struct Source {
    pub name: &'static str,
    pub bytes: Vec<u8>,
}

struct Compiled {
    source: Source,
    matcher: Gitignore,
    complaint: Option<String>,
}

impl Compiled {
    fn new(source: Source, case: Case) -> Self {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&source.bytes);
        let mut complaint = (malformed || text.contains('\0'))
            .then(|| "it is not UTF-8 text, so some of its rules may not match".to_owned());
        // A carriage return alone ends a line too.
        let lines = text.lines().flat_map(|line| line.split('\r'));
        let matcher = compile(lines, case, |number, error| {
            complaint.get_or_insert(format!("line {number} has no effect: {error}"));
        });
        Self { matcher, complaint, source }
    }
}

pub(super) struct Rules {
    case: Case,
    obey_gitignore: bool,
    /// Folded paths, as is `exclude`.
    only: Vec<String>,
    exclude: Vec<String>,
    /// By folder, the strongest first.
    files: BTreeMap<NodeId, Vec<Compiled>>,
}

impl Rules {
    pub(super) fn new(settings: &Settings, case: Case) -> Self {
        let fold = |paths: &[tidemark_protocol::Path]| {
            paths.iter().map(|path| case.fold(path.as_str()).into_owned()).collect()
        };
        Self {
            case,
            obey_gitignore: settings.gitignore,
            only: fold(&settings.only),
            exclude: fold(&settings.exclude),
            files: BTreeMap::new(),
        }
    }

    /// The names of ignore files, the strongest first.
    pub(super) fn file_names(&self) -> &'static [&'static str] {
        if self.obey_gitignore { &[IGNORE_FILE, GIT_IGNORE_FILE] } else { &[IGNORE_FILE] }
    }

    pub(super) fn is_ignore_file(&self, name: &Name) -> bool {
        self.file_names().contains(&name.as_str())
    }

    /// Sets a folder's ignore files, and says whether they changed.
    pub(super) fn load(&mut self, folder: NodeId, sources: Vec<Source>) -> bool {
        let old = self.files.get(&folder).into_iter().flatten();
        if old.map(|file| &file.source).eq(&sources) {
            return false;
        }
        self.files.remove(&folder);
        for source in sources {
            self.files.entry(folder).or_default().push(Compiled::new(source, self.case));
        }
        true
    }

    /// The ignore files that have a fault, by path.
    pub(super) fn complaints(&self, trees: &Trees) -> impl Iterator<Item = (String, String)> {
        self.files.iter().flat_map(move |(&folder, files)| {
            files.iter().filter_map(move |file| {
                let complaint = file.complaint.clone()?;
                Some((join(&trees.path(folder), file.source.name), complaint))
            })
        })
    }

    pub(super) fn verdict(
        &self,
        trees: &Trees,
        folder: NodeId,
        name: &Name,
        is_folder: bool,
    ) -> Option<Skip> {
        if is_state_folder(name) || !self.is_selected(trees, folder, name) {
            return Some(Skip::Ignored);
        }
        let is_litter = || LITTER.matched(name.as_str(), is_folder).is_ignore();
        match self.ask_files(trees, folder, name, is_folder) {
            Match::Whitelist(()) => None,
            // Litter goes with its folder, and a folder such as `old~` may hold anything.
            _ if is_litter() => Some(if is_folder { Skip::Ignored } else { Skip::Litter }),
            Match::Ignore(()) => Some(Skip::Ignored),
            Match::None => None,
        }
    }

    fn ask_files(&self, trees: &Trees, folder: NodeId, name: &Name, is_folder: bool) -> Match<()> {
        if self.files.is_empty() {
            return Match::None;
        }
        let mut path = name.to_string();
        let above = trees.trail(folder).map(|(id, item)| (id, Some(&item.name)));
        for (folder, name) in above.chain([(NodeId::ROOT, None)]) {
            let files = self.files.get(&folder).filter(|_| trees[folder].has(Side::Local));
            for file in files.into_iter().flatten() {
                match file.matcher.matched(&*self.case.fold(&path), is_folder) {
                    Match::None => {}
                    verdict => return verdict.map(|_| ()),
                }
            }
            path = join(name.map_or("", Name::as_str), &path);
        }
        Match::None
    }

    fn is_selected(&self, trees: &Trees, folder: NodeId, name: &Name) -> bool {
        if self.only.is_empty() && self.exclude.is_empty() {
            return true;
        }
        let path = join(&trees.path(folder), name.as_str());
        let path = self.case.fold(&path);
        let is_within = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let leads_to = |chosen: &String| is_within(&path, chosen) || is_within(chosen, &path);
        // The ignore files above a selection still govern it.
        (self.only.is_empty() || self.only.iter().any(leads_to) || self.is_ignore_file(name))
            && !self.exclude.iter().any(|excluded| is_within(&path, excluded))
    }
}
