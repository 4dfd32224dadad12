//! Quick looks at a batch, which show what kind of search it needs.

use std::{hint::select_unpredictable as select, ops::Range};

use super::{
    chains::Chains,
    counts::{BIT, log2},
    kernel::{Kernel, WIDTH},
    search::Search,
    window::Window,
};

/// One position in each `stride` of `range`. They are uneven, or records of that length would always
/// show the same field.
#[inline(always)]
fn scattered(range: Range<usize>, stride: usize) -> impl ExactSizeIterator<Item = u16> {
    (0..range.len() / stride).map(move |nth| {
        let offset = (nth * 157 % 256 * stride) >> 8;
        (range.start + nth * stride + offset) as u16
    })
}

/// Roughly `count` bytes from all over `range`.
#[inline(always)]
pub(super) fn bytes(
    window: &Window,
    range: Range<usize>,
    count: usize,
) -> impl ExactSizeIterator<Item = u8> {
    let stride = range.len() / count + 1;
    scattered(range, stride).map(|at| window.word(at) as u8)
}

/// Whether over a tenth of `range` is not ASCII text.
pub(super) fn is_binary(window: &Window, range: Range<usize>) -> bool {
    let sample = bytes(window, range, 128);
    sample.len() < 10 * sample.filter(|byte| !(9..127).contains(byte)).count()
}

/// What a batch's positions show. Those within long matches are left out, since no search starts there.
pub(super) struct Sample {
    /// The mean logarithm, in [`BIT`]s, of the distance between neighbours on a chain.
    pub(super) gap: u32,
    /// Whether many have no match but one of 3 bytes close by, as in a table of hexadecimal numbers.
    pub(super) has_near_triples: bool,
}

impl Sample {
    #[inline(always)]
    pub(super) fn of<K: Kernel>(
        search: Search<'_, K>,
        chains: &Chains,
        batch: Range<usize>,
    ) -> Self {
        let Search { kernel, window } = search;
        // A few assumed positions decide for data that has hardly any others.
        let (mut gaps, mut count, mut near_triples) = (2 * 8 * BIT, 2, 0);
        let stride = (batch.len() / 128).max(60);
        for at in scattered(batch, stride) {
            let nearest = chains.earlier(at);
            let (first, second) =
                (search.with(at, nearest), search.with(at, chains.earlier(nearest)));
            let recurs = (first.len() >= 4) & (second.len() >= 4) & (second.back() > first.back());
            let gap = select(recurs, log2(second.back() + 1).wrapping_sub(BIT), 15 * BIT);
            let counts = u32::from(first.len() < WIDTH as u32);
            (gaps, count) = (gaps + gap * counts, count + counts);

            let (here, before) = (window.stretch(at, 0), at.saturating_sub(WIDTH as u16));
            let equal = |nth: usize| {
                kernel.equal(kernel.load(&[here[nth]; WIDTH]), window.stretch(before, nth))
            };
            near_triples += u32::from((equal(0) & equal(1) & equal(2) != 0) & (first.len() < 4));
        }
        Self { gap: gaps / count, has_near_triples: 10 * near_triples > count }
    }
}

/// Whether a sample of `stretch` shows no repeats, from anywhere in the window. That is usual in media
/// and archives.
#[inline(always)]
pub(super) fn is_noise<K: Kernel>(
    search: Search<'_, K>,
    chains: &Chains,
    stretch: Range<usize>,
) -> bool {
    // Random bytes share a triple with the window once in 500.
    let (len, mut allowed) = if chains.prefix() == 3 { (3, 1) } else { (4, 0) };
    let stride = stretch.len() / 150 + 1;
    for at in scattered(stretch, stride) {
        allowed -= i32::from(search.with(at, chains.earlier(at)).len() >= len);
        if allowed < 0 {
            return false;
        }
    }
    true
}
