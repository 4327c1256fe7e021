//! The witness: a bucket in a third place, where each reign of a pair of regions is claimed once.
//!
//! ```text
//! pair_ID/epoch-N     "1 home CLUSTER", or "1 alone CLUSTER" if that region has ended the pairing
//! ```

use bytes::Bytes;
use futures::future::try_join_all;

use super::place::Place;
use super::{ClusterId, StoreError, StoreOptions};

/// Puts that race for one name, and how many names are raced for.
const RACERS: u8 = 4;
const RACES: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claimant {
    pub region: ClusterId,
    pub stays_paired: bool,
}

/// What has become of a reign, as one region sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The other region has claimed no later one. This one may have, and not have finished.
    Stands { own_claim: Option<Claimant> },
    /// The other region has claimed this one.
    Lost(u32),
    /// The other region has ended the pairing.
    Ended,
}

#[derive(Clone)]
pub struct Witness(Place);

fn name(reign: u32) -> String {
    format!("epoch-{reign}")
}

impl Claimant {
    fn encode(self) -> Bytes {
        format!("1 {} {}\n", if self.stays_paired { "home" } else { "alone" }, self.region).into()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let region = str::from_utf8(bytes).ok()?.rsplit(' ').next()?.parse().ok()?;
        let both = [true, false].map(|stays_paired| Self { region, stays_paired });
        both.into_iter().find(|claimant| claimant.encode() == bytes)
    }
}

impl Witness {
    /// Touches nothing yet.
    pub fn open(options: &StoreOptions, pair: u64) -> Result<Self, StoreError> {
        Place::open(options, &format!("pair_{pair:016x}")).map(Self)
    }

    pub fn url(&self) -> &url::Url {
        &self.0.url
    }

    /// Whether, of several create-only puts at once and one after them, just the first takes effect.
    pub async fn honours_create_only(&self) -> Result<bool, StoreError> {
        for _ in 0..RACES {
            let name = format!("probe-{:016x}", rand::random::<u64>());
            let put = |racer| self.create(&name, vec![racer].into());
            let won = try_join_all((0..RACERS).map(put)).await?;
            let (has_late_won, stored) = (put(RACERS).await?, self.0.get(&name).await?);
            self.0.delete(&name).await?;
            // A winner whose reply was lost takes itself for a loser.
            let is_sound = |&first: &u8| {
                first < RACERS
                    && (0..RACERS).all(|racer| racer == first || !won[usize::from(racer)])
            };
            if has_late_won || !stored.as_deref().and_then(<[u8]>::first).is_some_and(is_sound) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives who has the reign: the claimant, unless another was first.
    pub async fn claim(&self, reign: u32, claimant: Claimant) -> Result<Claimant, StoreError> {
        self.create(&name(reign), claimant.encode()).await?;
        self.require(reign).await
    }

    /// It fails unless the witness shows that reign, since an empty bucket proves nothing.
    pub async fn look(&self, reign: u32, own: ClusterId) -> Result<Verdict, StoreError> {
        let (_, own_claim) = futures::try_join!(self.require(reign), self.get(reign + 1))?;
        let (mut number, mut next) = (reign + 1, own_claim);
        loop {
            match next {
                None => return Ok(Verdict::Stands { own_claim }),
                Some(claimant) if claimant.region == own => number += 1,
                Some(Claimant { stays_paired: true, .. }) => return Ok(Verdict::Lost(number)),
                Some(_) => return Ok(Verdict::Ended),
            }
            next = self.get(number).await?;
        }
    }

    /// Some servers hang up after a refusal, which fails the next put on that connection.
    async fn create(&self, name: &str, content: Bytes) -> Result<bool, StoreError> {
        let mut retries = 0..RACERS + 1;
        loop {
            match self.0.create(name, content.clone()).await {
                Err(_) if retries.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    async fn get(&self, reign: u32) -> Result<Option<Claimant>, StoreError> {
        let decode = |bytes: Bytes| Claimant::decode(&bytes).ok_or(StoreError::Lost(name(reign)));
        self.0.get(&name(reign)).await?.map(decode).transpose()
    }

    async fn require(&self, reign: u32) -> Result<Claimant, StoreError> {
        self.get(reign).await?.ok_or(StoreError::Lost(format!("{}/{}", self.0.folder, name(reign))))
    }
}
