//! Mutations of valid inputs, for the decoders.
//!
//! A test takes a fixed number from a fixed seed. With `TIDEMARK_FUZZ_SECONDS` it takes them for
//! that long from a random seed, or from `TIDEMARK_FUZZ_SEED`. A failure prints its seed and input.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// Lengths, signs and varint marks at their edges, and what ends or escapes a text.
const EDGES: &[&[u8]] = &[
    &[0],
    &[0x7f],
    &[0x80],
    &[0xff; 4],
    &[0, 0, 0x40, 0],
    &[1, 0, 0x40, 0],
    &[0xfb, 0xff, 0xff],
    &[0xfc, 0xff, 0xff, 0xff, 0x0f],
    &[0xfd, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f],
    b"=",
    b"\"",
    b"/",
    b"null",
    b"18446744073709551615",
    "\u{e9}".as_bytes(),
];

/// Never yields one of its originals.
pub struct Mutants {
    originals: Vec<Vec<u8>>,
    seed: u64,
    random: StdRng,
    least: usize,
    deadline: Option<Instant>,
    made: usize,
    last: Vec<u8>,
}

pub fn mutants(originals: impl IntoIterator<Item = impl Into<Vec<u8>>>, count: usize) -> Mutants {
    let number = |name| Some(std::env::var(name).ok()?.parse::<u64>().expect(name));
    let seconds = number("TIDEMARK_FUZZ_SECONDS");
    let seed = number("TIDEMARK_FUZZ_SEED").unwrap_or(seconds.map_or(1, |_| rand::random()));
    Mutants {
        originals: originals.into_iter().map(Into::into).collect(),
        seed,
        random: StdRng::seed_from_u64(seed),
        least: count,
        deadline: seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds)),
        made: 0,
        last: Vec::new(),
    }
}

impl Mutants {
    fn original(&mut self) -> Vec<u8> {
        self.originals.choose(&mut self.random).expect("there is an original").clone()
    }

    fn mutate(&mut self, bytes: &mut Vec<u8>) {
        let (donor, random) = (self.original(), &mut self.random);
        let start = random.random_range(0..=bytes.len());
        let span = |length: usize| start..bytes.len().min(start + length);
        let (edge, stretch) = (*EDGES.choose(random).unwrap(), random.random_range(1..40));
        let from = random.random_range(0..=donor.len());
        let borrowed = &donor[from..donor.len().min(from + stretch)];
        let (range, with) = match random.random_range(0..8) {
            0 => (span(1), vec![bytes.get(start).unwrap_or(&0) ^ (1 << random.random_range(0..8))]),
            1 => (span(1), vec![random.random()]),
            2 => (span(stretch), Vec::new()),
            3 => (start..bytes.len(), Vec::new()),
            4 => (span(edge.len()), edge.to_vec()),
            5 => (span(0), edge.to_vec()),
            6 => (span(borrowed.len()), borrowed.to_vec()),
            _ => (span(0), borrowed.to_vec()),
        };
        bytes.splice(range, with);
    }
}

impl Iterator for Mutants {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        if self.made >= self.least && self.deadline.is_none_or(|end| Instant::now() >= end) {
            return None;
        }
        let mut bytes = self.original();
        while self.originals.contains(&bytes) || self.random.random_ratio(1, 3) {
            self.mutate(&mut bytes);
        }
        self.made += 1;
        self.last.clone_from(&bytes);
        Some(bytes)
    }
}

impl Drop for Mutants {
    fn drop(&mut self) {
        let Self { seed, made, last, .. } = self;
        if std::thread::panicking() {
            eprintln!("input {made} of TIDEMARK_FUZZ_SEED={seed}: {}", hex::encode(last));
        } else {
            eprintln!("{}: {made} inputs", std::thread::current().name().unwrap_or_default());
        }
    }
}
