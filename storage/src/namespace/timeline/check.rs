//! Checking the clusters against their photos, and against their rules.

use super::extent::Extent;
use super::{Cluster, Timeline};
use crate::error::Result;
use crate::namespace::{Checked, Reader};

impl Reader<'_> {
    pub(in crate::namespace) fn check_timeline(&self, checked: &mut Checked) -> Result<()> {
        // Photos of one instant may differ in their offsets, and a day shows any of them.
        let outline = |it: &Extent| {
            let days = it.days.iter().map(|day| (day.first.ms, day.last.ms, day.count));
            (it.first.clone(), it.last.clone(), Vec::from_iter(days))
        };
        let (mut previous, mut count) = (None::<Extent>, 0);
        for cluster in self.keys().clusters().records(self.state) {
            let Cluster { id, extent } = cluster?;
            let photos = self.photos(&extent.span(), usize::MAX)?.0;
            let is_true = !photos.is_empty() && outline(&Extent::of(&photos)) == outline(&extent);
            checked.expect(is_true, || format!("cluster c{id} is not that of its photos"));
            let follows = previous.is_none_or(|it| {
                it.last < extent.first
                    && !((it.is_few() || extent.is_few()) && it.fits_with(&extent))
            });
            checked.expect(follows && extent.is_within_limits(), || {
                format!("cluster c{id} breaks a rule")
            });
            (previous, count) = (Some(extent), count + photos.len() as u64);
        }
        let is_all = count == Timeline::read(self.state, self.keys())?.photos;
        checked.expect(is_all, || "a photo is in no cluster".into());
        Ok(())
    }
}
