//! Per-thread numbers that let sync calls avoid shared counters.

use std::cell::Cell;

thread_local! {
    static SEED: Cell<usize> = const { Cell::new(0) };
    static TURNS: [Cell<usize>; 4] = const { [const { Cell::new(0) }; 4] };
}

/// A random number that stays the same for the calling thread.
#[inline]
pub(crate) fn seed() -> usize {
    match SEED.get() {
        0 => draw_seed(),
        seed => seed,
    }
}

#[cold]
fn draw_seed() -> usize {
    let seed = fastrand::u32(1..) as usize;
    SEED.set(seed);
    seed
}

/// Counts up per lane, so that a thread that alternates lanes still visits every context.
#[inline]
pub(crate) fn next_turn(lane: usize) -> usize {
    TURNS.with(|turns| {
        let turn = &turns[lane % turns.len()];
        turn.replace(turn.get().wrapping_add(1)).wrapping_add(seed())
    })
}
