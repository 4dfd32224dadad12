//! Seeded inputs.

use std::sync::LazyLock;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DataPattern {
    Text,
    Noise,
    Zeros,
}

/// Longer than a deflate or LZ4 window, so that noise stays noise where it repeats.
const PERIOD: usize = 300_007;

static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (mut random, mut text) = (Rng::with_seed(1), Vec::new());
    let mut word = |len: usize| (0..2 + len % 9).map(|_| random.u8(b'a'..=b'z')).collect();
    let words: Vec<Vec<u8>> = (0..300).map(&mut word).collect();
    while text.len() < PERIOD {
        text.extend_from_slice(&words[random.usize(..words.len())]);
        text.push(b' ');
    }
    text
});

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; PERIOD];
    Rng::with_seed(2).fill(&mut noise);
    noise
});

impl DataPattern {
    /// Inputs of different lengths start differently.
    pub(crate) fn bytes(self, len: usize) -> Vec<u8> {
        let source = match self {
            Self::Text => &*TEXT,
            Self::Noise => &*NOISE,
            Self::Zeros => return vec![0; len],
        };
        let mut bytes = source[len * 31 % PERIOD..].to_vec();
        while bytes.len() < len {
            bytes.extend_from_slice(source);
        }
        bytes[..len].to_vec()
    }
}
