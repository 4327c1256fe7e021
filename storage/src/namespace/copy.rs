//! Planning a copy within a namespace. It names the chunks of its original, so no content moves.

use tidemark_protocol::wire::OnConflict;
use tidemark_protocol::{Code, Path, VersionId};

use super::action::{Op, Spot};
use super::dav::property;
use super::entry::Entry;
use super::plan::{Planned, check_length};
use super::{Reader, Target};
use crate::Refusal;
use crate::error::{Error, Result, refuse};

impl Reader<'_> {
    /// The steps, and the size of what is copied.
    pub fn copy(
        &self,
        (from, version): (&Target, Option<VersionId>),
        to: Path,
        on_conflict: OnConflict,
    ) -> Result<(Vec<Planned>, u64)> {
        let tree = self.tree();
        let top = match version {
            Some(id) => tree.find_with_version(from, id)?,
            None => tree.find(from)?.entry,
        };
        let version = version.map(|id| tree.version(&top, id)).transpose()?;
        let version = version.or_else(|| top.version().cloned());
        let size = version.as_ref().map_or(top.size(), |version| version.content.size());
        check_length(top.holds().count as usize)?;

        let route = tree.route_at(&Spot { parent: None, path: to.clone() })?;
        route.check_within()?;
        match route.occupant() {
            Some(_) if on_conflict == OnConflict::Fail => {
                return refuse(Code::AlreadyExists, format!("{to:?} already exists"));
            }
            Some(occupant) if occupant.is_folder() && !top.is_folder() => {
                return refuse(Code::NotAFile, format!("{to:?} is a folder"));
            }
            _ if !route.reached.entry.is_folder()
                && (top.is_folder() || !route.rest.is_empty()) =>
            {
                return refuse(
                    Code::NotAFolder,
                    format!("{:?} is not a folder", route.reached.path),
                );
            }
            _ => {}
        }

        let step = |entry: &Entry, version, path: &Path| {
            let place = (Spot { parent: None, path: path.clone() }, path.to_string());
            let mut step = Planned::copy(entry, version, place, on_conflict);
            if !property::of(self.state, entry.id)?.is_empty() {
                step.op = Op::Inherit(Box::new(step.op), entry.id);
            }
            Ok::<_, Error>(step)
        };
        let mut steps = vec![step(&top, version, &to)?];
        let mut folders = Vec::from_iter(top.is_folder().then_some((top.id, to)));
        while let Some((folder, path)) = folders.pop() {
            for child in self.children(folder) {
                let child = child?;
                let Some(link) = &child.link else { continue };
                let path = path.join(&link.name).map_err(Refusal::from)?;
                steps.push(step(&child, child.version().cloned(), &path)?);
                if child.is_folder() {
                    folders.push((child.id, path));
                }
            }
        }
        Ok((steps, size))
    }
}
