//! Lets a listener that is out of descriptors turn a caller away, and say why.

use std::os::fd::{BorrowedFd, OwnedFd};

/// A tcp link takes 14 on libfabric 2.x, and fewer on 1.x. The rest are for the layers above.
const PER_LINK: usize = 18;
/// The provider needs one to take a caller's socket, and we one to read `/proc`.
const RESERVED: usize = 2;

/// Descriptors that are held only to be given up. Without any, the provider could not even take a
/// caller's socket, and the listener would be woken for ever.
#[derive(Default)]
pub(crate) struct Reserve(Vec<OwnedFd>);

impl Reserve {
    /// Gives them up, so that the provider can look for callers.
    pub(crate) fn release(&mut self) {
        self.0.clear();
    }

    pub(crate) fn refill(&mut self, any: BorrowedFd<'_>) {
        self.0.extend(copies(any).take(RESERVED - self.0.len()));
    }
}

pub(crate) fn has_room_for_a_link(any: BorrowedFd<'_>) -> bool {
    Vec::from_iter(copies(any).take(PER_LINK)).len() == PER_LINK
}

fn copies(any: BorrowedFd<'_>) -> impl Iterator<Item = OwnedFd> {
    std::iter::from_fn(move || any.try_clone_to_owned().ok())
}
