//! Detects noise: data that deflate cannot shrink, such as media and archives. libdeflate is at its
//! slowest on it, and only stores it in the end.

/// As long as deflate's window, so the data after a stored segment loses no history that it could
/// have used.
const SEGMENT: usize = 32 << 10;
/// The length of a first, quick test. 256 random bytes have about 162 distinct values.
const SAMPLE_LEN: usize = 256;
const MIN_DISTINCT_VALUES: u32 = 140;
/// Repeats are looked for only after this byte, which samples one position in 256.
const ANCHOR: u8 = 0xa7;
const ANCHOR_SLOTS: usize = 1024;

/// Splits input into runs of noise and runs that may compress.
pub(super) struct Runs<'a> {
    rest: &'a [u8],
    /// Whether the first segment of `rest` is noise.
    next_is_noise: bool,
    /// The four bytes after each recent anchor.
    seen: [u32; ANCHOR_SLOTS],
}

impl<'a> Runs<'a> {
    pub(super) fn of(data: &'a [u8]) -> Self {
        let mut runs = Self { rest: data, next_is_noise: false, seen: [0; ANCHOR_SLOTS] };
        runs.next_is_noise = runs.starts_with_noise(data);
        runs
    }

    /// True if Huffman codes would save under 0.6% of the segment, and matches about as little.
    fn starts_with_noise(&mut self, data: &[u8]) -> bool {
        let Some(segment) = data.first_chunk::<SEGMENT>() else { return false };
        let mut values = [0_u64; 4];
        for &byte in &segment[..SAMPLE_LEN] {
            values[usize::from(byte / 64)] |= 1 << (byte % 64);
        }
        if values.iter().map(|bits| bits.count_ones()).sum::<u32>() < MIN_DISTINCT_VALUES {
            return false;
        }
        let (mut counts, mut repeats) = ([0_u32; 256], 0);
        for &[byte, ref behind @ ..] in segment.array_windows::<5>() {
            counts[usize::from(byte)] += 1;
            if byte == ANCHOR {
                let word = u32::from_le_bytes(*behind);
                let slot = (word.wrapping_mul(0x9e37_79b1) >> 22) as usize % ANCHOR_SLOTS;
                repeats += u32::from(std::mem::replace(&mut self.seen[slot], word) == word);
            }
        }
        // The chance that two bytes are equal bounds the entropy from below.
        let collisions: u64 = counts.iter().map(|&count| u64::from(count).pow(2)).sum();
        let if_flat = (SEGMENT * SEGMENT / 256) as u64;
        repeats == 0 && collisions <= if_flat + if_flat / 32
    }
}

impl<'a> Iterator for Runs<'a> {
    /// A run, and whether it is noise.
    type Item = (&'a [u8], bool);

    fn next(&mut self) -> Option<Self::Item> {
        let (data, is_noise, mut len) = (self.rest, self.next_is_noise, 0);
        while len < data.len() && self.next_is_noise == is_noise {
            len = data.len().min(len + SEGMENT);
            self.next_is_noise = self.starts_with_noise(&data[len..]);
        }
        self.rest = &data[len..];
        (len > 0).then_some((&data[..len], is_noise))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(len: usize, values: u16) -> Vec<u8> {
        let mut rng = fastrand::Rng::with_seed(len as u64);
        (0..len).map(|_| rng.u16(..values) as u8).collect()
    }

    fn runs(data: &[u8]) -> Vec<(usize, bool)> {
        Runs::of(data).map(|(run, is_noise)| (run.len(), is_noise)).collect()
    }

    #[test]
    fn whole_segments_of_noise_are_cut_out() {
        let data = [vec![b'a'; SEGMENT + 900], random(3 * SEGMENT, 256), vec![b'b'; 500]].concat();
        assert_eq!(runs(&data), [(2 * SEGMENT, false), (2 * SEGMENT, true), (1400, false)]);
        assert_eq!(runs(&[]), []);
    }

    #[test]
    fn random_bytes_that_repeat_or_are_uneven_are_not_noise() {
        let ids = random(16 * 1000, 256);
        let mut rng = fastrand::Rng::with_seed(1);
        let reused_ids =
            (0..4096).flat_map(|_| ids.as_chunks::<16>().0[rng.usize(..1000)]).collect();
        for data in [random(2 * SEGMENT, 200), random(SEGMENT / 2, 256).repeat(4), reused_ids] {
            assert_eq!(runs(&data), [(2 * SEGMENT, false)]);
        }
    }
}
