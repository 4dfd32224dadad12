//! The data that is measured.

use std::{fs::File, io::Read, path::PathBuf};

use crate::problem::{OrCannot, Problem, Result, printable};

/// Every timing covers the whole sample, so its size sets the shortest possible run.
const MAX_BYTES: usize = 16 << 20;
const SYNTHETIC_BYTES: usize = 8 << 20;
const SEED: u64 = 1952;
const VOCABULARY: usize = 8192;
const LETTERS: &[u8] = b"eeeeettttaaaooooiiinnnssshhrrddllcumwfgypbvk";

pub struct Sample {
    pub label: String,
    pub bytes: Vec<u8>,
}

impl Sample {
    /// Concatenates the start of each file, each limited to an equal share of the space left.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut bytes = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            let share = (MAX_BYTES - bytes.len()) / (paths.len() - index);
            let file = File::open(path).or_cannot("open", path)?;
            file.take(share as u64).read_to_end(&mut bytes).or_cannot("read", path)?;
        }
        let label = paths.iter().map(|path| printable(path)).collect::<Vec<_>>().join(", ");
        if bytes.is_empty() {
            return Err(Problem::Error(format!("{label}: no data to measure")));
        }
        Ok(Self { label, bytes })
    }

    /// Made-up words, the same in every run.
    pub fn synthetic() -> Self {
        let mut random = fastrand::Rng::with_seed(SEED);
        let mut word = || -> Vec<u8> {
            (0..random.u8(2..10)).map(|_| LETTERS[random.usize(..LETTERS.len())]).collect()
        };
        let words: Vec<_> = (0..VOCABULARY).map(|_| word()).collect();
        let mut bytes = Vec::new();
        while bytes.len() < SYNTHETIC_BYTES {
            // As in prose, a word's frequency is about inverse to its rank.
            let commonest = VOCABULARY >> random.u32(..VOCABULARY.ilog2());
            bytes.extend_from_slice(&words[random.usize(..commonest)]);
            bytes.push(if random.u8(..12) == 0 { b'\n' } else { b' ' });
        }
        bytes.truncate(SYNTHETIC_BYTES);
        Self { label: "built-in synthetic text".into(), bytes }
    }
}
