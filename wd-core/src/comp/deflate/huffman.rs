//! Huffman codes of limited length.

const MOST_SYMBOLS: usize = 288;
const MOST_BITS: usize = 15;

/// A complete prefix code over `N` symbols.
#[derive(Debug)]
pub struct Code<const N: usize> {
    /// 0 for a symbol without a code.
    pub lens: [u8; N],
}

impl<const N: usize> Code<N> {
    /// A code of at most `limit` bits for every symbol that occurs. Counts stay under 2^23.
    #[inline]
    pub fn fitting(counts: &[u32; N], limit: usize) -> Self {
        let (mut ranked, mut used) = ([0; N], 0);
        for (symbol, &count) in counts.iter().enumerate() {
            ranked[used] = count << 9 | symbol as u32;
            used += usize::from(count > 0);
        }
        let mut lens = [0; N];
        if used < 2 {
            // Some decoders refuse a code that has only one word.
            let only = counts.iter().position(|&count| count > 0).unwrap_or(0);
            (lens[only], lens[usize::from(only == 0)]) = (1, 1);
            return Self { lens };
        }
        let ranked = &mut ranked[..used];
        ranked.sort_unstable();
        let mut rarest_first = ranked.iter();
        for (len, &words) in words_by_length(ranked, limit).iter().enumerate().rev() {
            for entry in rarest_first.by_ref().take(words) {
                lens[(entry % 512) as usize] = len as u8;
            }
        }
        Self { lens }
    }

    /// Each symbol's canonical word, in the order in which its bits are written.
    #[inline]
    pub fn words(&self) -> [u16; N] {
        let mut next = [0_u32; MOST_BITS + 2];
        self.lens.iter().filter(|&&len| len > 0).for_each(|&len| next[usize::from(len) + 1] += 1);
        for len in 1..=MOST_BITS {
            next[len] = (next[len - 1] + next[len]) << 1;
        }
        self.lens.map(|len| {
            let word = next[usize::from(len)];
            next[usize::from(len)] += 1;
            (u32::from((word as u16).reverse_bits()) >> (16 - len)) as u16
        })
    }

    /// The bits that symbols with these counts take.
    #[inline]
    pub fn cost(&self, counts: &[u32]) -> usize {
        self.lens.iter().zip(counts).map(|(&len, &count)| usize::from(len) * count as usize).sum()
    }
}

/// How many words of each length the code for two or more sorted entries has.
#[inline]
fn words_by_length(ranked: &[u32], limit: usize) -> [usize; MOST_BITS + 1] {
    // Inner nodes arise in order of weight, so two queues stand in for a heap.
    let (mut weights, mut parents) = ([u32::MAX; MOST_SYMBOLS], [0; MOST_SYMBOLS]);
    let (mut leaf, mut inner, root) = (0, 0, ranked.len() - 2);
    for node in 0..=root {
        let mut weight = 0;
        for _ in 0..2 {
            if leaf < ranked.len() && ranked[leaf] >> 9 <= weights[inner] {
                weight += ranked[leaf] >> 9;
                leaf += 1;
            } else {
                weight += weights[inner];
                parents[inner] = node;
                inner += 1;
            }
        }
        weights[node] = weight;
    }
    // From the root down, each inner node splits a word in two. Where that would pass the limit,
    // it splits the longest word that can be, so the code stays complete.
    let (mut words, mut depths) = ([0; MOST_BITS + 1], [0; MOST_SYMBOLS]);
    words[1] = 2;
    for node in (0..root).rev() {
        depths[node] = depths[parents[node]] + 1;
        let mut len = depths[node].min(limit - 1);
        while words[len] == 0 {
            len -= 1;
        }
        words[len] -= 1;
        words[len + 1] += 2;
    }
    words
}
