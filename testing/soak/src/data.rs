//! The bytes that all work is done on.

use std::sync::LazyLock;

use fastrand::Rng;

const LEN: usize = 8 << 20;

/// Noise, runs and repeats, so that some parts compress and others do not.
static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (mut rng, mut bytes) = (Rng::with_seed(0), vec![0; 64]);
    while bytes.len() < LEN {
        let end = bytes.len();
        match rng.u16(..2000) {
            0 => bytes.extend((0..rng.usize(..40_000)).map(|_| rng.u8(..))),
            1..20 => bytes.resize(end + rng.usize(..600), rng.u8(..)),
            20..600 => bytes.extend((0..rng.usize(..12)).map(|_| rng.lowercase() as u8)),
            _ => {
                let from = end - rng.usize(64..=end.min(30_000));
                bytes.extend_from_within(from..from + rng.usize(4..64));
            }
        }
    }
    bytes
});

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A piece from anywhere, shorter than one of `limits`.
pub fn piece(rng: &mut Rng, limits: &[usize]) -> &'static [u8] {
    let limit = pick(rng, limits);
    &BYTES[rng.usize(..LEN - limit)..][..rng.usize(..limit)]
}
