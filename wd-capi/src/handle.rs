//! Handle tables. A stale or invalid handle from C is detected, and is never dereferenced.

use std::sync::{Arc, OnceLock};

use wd_core::wait::lock::Mutex;

const PAGE: usize = 256;
const PAGES: usize = 4096;
const INDEX_BITS: u32 = (PAGE * PAGES).ilog2();
/// The top bit stays clear, so that no handle looks like an error.
const KIND_SHIFT: u32 = 56;

/// A handle is its table's kind, a serial number and a slot's index.
pub(crate) struct Table<T> {
    kind: u8,
    pages: [OnceLock<Box<[Slot<T>]>>; PAGES],
    allocator: Mutex<SlotAllocator>,
}

/// Each slot has its own lock and cache line, so that threads with different handles do not
/// contend.
#[repr(align(64))]
struct Slot<T>(Mutex<Option<(usize, Arc<T>)>>);

struct SlotAllocator {
    freed: Vec<usize>,
    used: usize,
    serial: usize,
}

impl<T> Table<T> {
    /// `kind` is from 1 to 127.
    pub(crate) const fn new(kind: u8) -> Self {
        let allocator = Mutex::new(SlotAllocator { freed: Vec::new(), used: 0, serial: 0 });
        Self { kind, pages: [const { OnceLock::new() }; PAGES], allocator }
    }

    /// `None` if a million are in use.
    pub(crate) fn insert(&self, value: T) -> Option<usize> {
        let mut allocator = self.allocator.lock();
        let index = allocator.freed.pop().unwrap_or(allocator.used);
        let page = self.pages.get(index / PAGE)?;
        allocator.used = allocator.used.max(index + 1);
        allocator.serial = (allocator.serial + 1) % (1 << (KIND_SHIFT - INDEX_BITS));
        let handle = usize::from(self.kind) << KIND_SHIFT | allocator.serial << INDEX_BITS | index;
        let page = page.get_or_init(|| (0..PAGE).map(|_| Slot(Mutex::new(None))).collect());
        *page[index % PAGE].0.lock() = Some((handle, Arc::new(value)));
        Some(handle)
    }

    #[inline]
    pub(crate) fn get(&self, handle: usize) -> Option<Arc<T>> {
        let slot = self.slot(handle)?.0.lock();
        slot.as_ref().filter(|(own, _)| *own == handle).map(|(_, value)| value.clone())
    }

    pub(crate) fn remove(&self, handle: usize) -> Option<Arc<T>> {
        let (_, value) = self.slot(handle)?.0.lock().take_if(|(own, _)| *own == handle)?;
        self.allocator.lock().freed.push(handle % (PAGE * PAGES));
        Some(value)
    }

    #[inline]
    fn slot(&self, handle: usize) -> Option<&Slot<T>> {
        self.pages[handle / PAGE % PAGES].get()?.get(handle % PAGE)
    }
}
