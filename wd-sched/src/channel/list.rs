//! A queue whose items never move and carry their own link, so that passing one on costs a few
//! instructions and no allocation.
#![allow(unsafe_code)]

use std::{
    mem,
    ops::{Deref, DerefMut},
    ptr::{self, NonNull},
};

struct Node<T> {
    value: T,
    /// Meaningful only in a list, and there not for the last node.
    next: NonNull<Node<T>>,
}

/// Owns one value on the heap. Only a [`List`] frees it; dropping the item leaks it, which is what
/// must happen to memory that a device may hold.
#[must_use]
pub(super) struct Item<T>(NonNull<Node<T>>);

pub(super) struct List<T> {
    /// Both are meaningful only while `len` is not 0.
    first: NonNull<Node<T>>,
    last: NonNull<Node<T>>,
    len: usize,
}

// SAFETY: an item owns its value.
unsafe impl<T: Send> Send for Item<T> {}
// SAFETY: a list owns its values.
unsafe impl<T: Send> Send for List<T> {}

impl<T> Item<T> {
    pub(super) fn new(value: T) -> Self {
        Self(NonNull::from(Box::leak(Box::new(Node { value, next: NonNull::dangling() }))))
    }

    /// What [`into_token`](Self::into_token) will give.
    #[inline(always)]
    pub(super) fn token(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }

    /// The item as a number, which now stands for its ownership.
    #[inline(always)]
    pub(super) fn into_token(self) -> usize {
        self.token()
    }

    /// # Safety
    /// `token` comes from [`into_token`](Self::into_token) on an `Item<T>`, and is used only once.
    #[inline(always)]
    pub(super) unsafe fn from_token(token: usize) -> Self {
        // SAFETY: it was a node's address.
        Self(unsafe { NonNull::new_unchecked(ptr::with_exposed_provenance_mut(token)) })
    }
}

impl<T> Deref for Item<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the item owns its node.
        unsafe { &self.0.as_ref().value }
    }
}

impl<T> DerefMut for Item<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the item owns its node.
        unsafe { &mut self.0.as_mut().value }
    }
}

impl<T> Default for List<T> {
    #[inline(always)]
    fn default() -> Self {
        Self { first: NonNull::dangling(), last: NonNull::dangling(), len: 0 }
    }
}

impl<T> List<T> {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub(super) fn front(&self) -> Option<&T> {
        if self.is_empty() {
            return None;
        }
        // SAFETY: a list that is not empty owns its first node.
        Some(unsafe { &self.first.as_ref().value })
    }

    #[inline(always)]
    pub(super) fn pop_front(&mut self) -> Option<Item<T>> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the list was not empty, so it owns its first node.
        let next = unsafe { self.first.as_ref().next };
        Some(Item(mem::replace(&mut self.first, next)))
    }

    #[inline(always)]
    pub(super) fn push_back(&mut self, item: Item<T>) {
        self.attach(item.0, item.0, 1);
    }

    #[inline(always)]
    pub(super) fn push_front(&mut self, mut item: Item<T>) {
        // SAFETY: the item owns its node.
        unsafe { item.0.as_mut().next = self.first };
        if self.len == 0 {
            self.last = item.0;
        }
        self.first = item.0;
        self.len += 1;
    }

    /// Moves all of `other` to the back.
    #[inline(always)]
    pub(super) fn append(&mut self, other: &mut Self) {
        if let len @ 1.. = mem::take(&mut other.len) {
            self.attach(other.first, other.last, len);
        }
    }

    /// Moves the first `count` items, which there must be, to the back of `to`, and calls `visit` on
    /// each. They are linked already, so they move as one piece.
    #[inline(always)]
    pub(super) fn move_front(
        &mut self,
        count: usize,
        to: &mut Self,
        mut visit: impl FnMut(&mut T),
    ) {
        assert!(count <= self.len);
        if count == 0 {
            return;
        }
        let (mut last, mut next) = (self.first, self.first);
        for _ in 0..count {
            // SAFETY: it is one of the first `len` nodes, which the list owns.
            let node = unsafe { next.as_mut() };
            visit(&mut node.value);
            last = mem::replace(&mut next, node.next);
        }
        to.attach(mem::replace(&mut self.first, next), last, count);
        self.len -= count;
    }

    #[inline(always)]
    fn attach(&mut self, first: NonNull<Node<T>>, last: NonNull<Node<T>>, len: usize) {
        match self.len {
            0 => self.first = first,
            // SAFETY: a list that is not empty owns its last node.
            _ => unsafe { self.last.as_mut().next = first },
        }
        self.last = last;
        self.len += len;
    }
}

/// Walks a list, and then splits it where it stands.
pub(super) struct Cursor<T> {
    list: List<T>,
    passed: usize,
    last_passed: NonNull<Node<T>>,
    next: NonNull<Node<T>>,
}

impl<T> Cursor<T> {
    #[inline(always)]
    pub(super) fn new(list: List<T>) -> Self {
        Self { passed: 0, last_passed: list.first, next: list.first, list }
    }

    /// # Safety
    /// There is another item.
    #[inline(always)]
    pub(super) unsafe fn advance(&mut self) -> &mut T {
        // SAFETY: it is one of the list's nodes, by our caller's promise.
        let node = unsafe { self.next.as_mut() };
        self.last_passed = mem::replace(&mut self.next, node.next);
        self.passed += 1;
        &mut node.value
    }

    /// The items passed, and the rest.
    #[inline(always)]
    pub(super) fn split(mut self) -> (List<T>, List<T>) {
        let rest = mem::take(&mut self.list.len) - self.passed;
        let passed = List { first: self.list.first, last: self.last_passed, len: self.passed };
        (passed, List { first: self.next, last: self.list.last, len: rest })
    }
}

impl<T> Drop for List<T> {
    #[inline]
    fn drop(&mut self) {
        while let Some(item) = self.pop_front() {
            // SAFETY: the node came from a box, and the item was its only owner.
            drop(unsafe { Box::from_raw(item.0.as_ptr()) });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn two_lists_behave_like_two_deques() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut lists = [List::default(), List::default()];
        let mut models = [VecDeque::new(), VecDeque::new()];
        for value in 0..20_000 {
            let ([list, other], [model, other_model]) = (&mut lists, &mut models);
            match rng.u8(..9) {
                0 => (list.push_back(Item::new(value)), model.push_back(value)).0,
                1 => (list.push_front(Item::new(value)), model.push_front(value)).0,
                2 => (list.append(other), model.append(other_model)).0,
                3 => {
                    let count = rng.usize(..=list.len());
                    list.move_front(count, other, |value| *value += 1);
                    other_model.extend(model.drain(..count).map(|value| value + 1));
                }
                5 => {
                    let count = rng.usize(..=list.len());
                    let mut cursor = Cursor::new(mem::take(list));
                    // SAFETY: the list has that many.
                    (0..count)
                        .for_each(|index| assert_eq!(*unsafe { cursor.advance() }, model[index]));
                    let (mut passed, rest) = cursor.split();
                    *list = rest;
                    other.append(&mut passed);
                    other_model.extend(model.drain(..count));
                }
                4 => (lists.swap(0, 1), models.swap(0, 1)).0,
                _ => {
                    let item = list.pop_front();
                    assert_eq!(item.as_deref().copied(), model.pop_front());
                    item.into_iter().for_each(|item| List::default().push_back(item));
                }
            }
            for (list, model) in lists.iter().zip(&models) {
                assert_eq!((list.len(), list.front()), (model.len(), model.front()));
            }
        }
    }
}
