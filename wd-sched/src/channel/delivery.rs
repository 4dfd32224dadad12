//! Hands ready slots to a callback, with one lock for many.
#![allow(unsafe_code)]

use std::{mem, sync::atomic::Ordering};

use wd_core::Operation;

use super::{
    Completion, Shared,
    list::{Cursor, List},
    slot::Slot,
};

/// Slots that may be emptied before they return to the table. The table has this many beyond its
/// depth, so a request's place is free as soon as it is counted as delivered.
pub(super) const ROUND: usize = 64;

/// The ready slots, on loan from the table. They go back even if a callback panics.
struct Loan<'a, O: Operation> {
    channel: &'a Shared<O>,
    slots: Cursor<Slot<O>>,
}

impl<O: Operation> Shared<O> {
    /// Only one thread at a time may call this.
    #[inline(always)]
    pub(super) fn deliver(&self, budget: usize, mut callback: impl FnMut(Completion<O>)) -> usize {
        let mut left = budget;
        loop {
            let ready = self.table.lock().lend_ready();
            let (count, more) = (ready.len().min(left).min(ROUND), ready.len() > ROUND);
            if ready.is_empty() {
                return budget - left;
            }
            let mut loan = Loan { channel: self, slots: Cursor::new(ready) };
            let before = self.delivered.load(Ordering::Relaxed);
            for delivered in before..before + count as u64 {
                // SAFETY: there are `count` slots, all ready, and each is visited once.
                let completion = unsafe { loan.slots.advance().empty() };
                self.delivered.store(delivered + 1, Ordering::Relaxed);
                callback(completion);
            }
            left -= count;
            if left == 0 || !more {
                return budget - left;
            }
        }
    }
}

impl<O: Operation> Drop for Loan<'_, O> {
    #[inline]
    fn drop(&mut self) {
        let (emptied, ready) = mem::replace(&mut self.slots, Cursor::new(List::default())).split();
        self.channel.table.lock().take_back(emptied, ready);
    }
}
