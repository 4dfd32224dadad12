//! First in, first out, with room for a queue's outstanding descriptors. Its fixed size saves the
//! checks that a `VecDeque` makes for every request.

use std::mem;

use crate::qm::MOST_OUTSTANDING;

pub(super) struct Line<T> {
    places: Box<[Option<T>; MOST_OUTSTANDING]>,
    /// How many have left, and how many have joined.
    front: usize,
    back: usize,
}

impl<T> Line<T> {
    pub(super) fn new() -> Self {
        Self { places: Box::new([const { None }; MOST_OUTSTANDING]), front: 0, back: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.front == self.back
    }

    /// In no particular order.
    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.places.iter().flatten()
    }

    /// There must be room.
    #[inline(always)]
    pub(super) fn push_back(&mut self, value: T) {
        let vacancy = self.places[self.back % MOST_OUTSTANDING].replace(value);
        debug_assert!(vacancy.is_none());
        mem::forget(vacancy);
        self.back = self.back.wrapping_add(1);
    }

    #[inline(always)]
    pub(super) fn front(&self) -> Option<&T> {
        self.places[self.front % MOST_OUTSTANDING].as_ref()
    }

    /// Removes the first, which there must be, without dropping it.
    #[inline(always)]
    pub(super) fn forget_front(&mut self) {
        mem::forget(self.places[self.front % MOST_OUTSTANDING].take());
        self.front = self.front.wrapping_add(1);
    }

    #[inline(always)]
    pub(super) fn pop_front(&mut self) -> Option<T> {
        let value = self.places[self.front % MOST_OUTSTANDING].take()?;
        self.front = self.front.wrapping_add(1);
        Some(value)
    }
}
