//! The memory that chunks pass through when they cannot go straight from source to destination.

use wd_core::{Error, ErrorKind, Result, link::Place};

use super::queued_link::QueuedLink;
use crate::Region;

/// A buffer for one chunk, which this peer can fetch from and no other can.
pub(super) struct StagingSlot {
    pub(super) region: Region,
    pub(super) place: Place,
}

impl StagingSlot {
    /// Leaks its memory, which a failed device may still write, and takes new memory.
    pub(super) fn surrender(&mut self, link: &mut QueuedLink) -> Result<()> {
        let no_room = Error::new(
            ErrorKind::Limit,
            "a device failed, and the link has no room for a new buffer",
        );
        let (region, place) = link.offer_new(self.region.len())?.ok_or(no_room)?;
        std::mem::forget(std::mem::replace(self, Self { region, place }));
        Ok(())
    }
}

pub(super) struct StagingSlots {
    /// Allocated on first use. It is a stack, since the slot that was used last is still in the
    /// cache.
    free: Option<Vec<StagingSlot>>,
    count: usize,
    size: usize,
    /// How many chunks are offered in place. Each counts against the link's limit on registrations.
    offers: usize,
    /// Registering the slots hit the link's limit. It is tried again once an offer has ended.
    awaits_room: bool,
}

impl StagingSlots {
    pub(super) fn new(count: usize, size: usize) -> Self {
        Self { free: None, count: count.max(2), size, offers: 0, awaits_room: false }
    }

    pub(super) fn available(&self) -> usize {
        self.free.as_ref().map_or(if self.awaits_room { 0 } else { self.count }, Vec::len)
    }

    pub(super) fn offer_began(&mut self) {
        self.offers += 1;
    }

    pub(super) fn offer_ended(&mut self) {
        (self.offers, self.awaits_room) = (self.offers - 1, false);
    }

    /// Takes a free slot. Half of the slots are reserved for matched sends, because an unmatched
    /// one may hold its slot for a long time.
    pub(super) fn take(
        &mut self,
        is_matched: bool,
        link: &mut QueuedLink,
    ) -> Result<Option<StagingSlot>> {
        if self.free.is_none() {
            let slots = match self.make(link) {
                Err(error) if error.kind() == ErrorKind::Limit && self.offers > 0 => {
                    self.awaits_room = true;
                    return Ok(None);
                }
                made => made?,
            };
            (self.count, self.free) = (slots.len(), Some(slots));
        }
        if !is_matched && self.available() <= self.count.div_ceil(2) {
            return Ok(None);
        }
        Ok(self.free.as_mut().and_then(Vec::pop))
    }

    /// Allocates the slots, or fewer of them if the link cannot register that many.
    fn make(&self, link: &mut QueuedLink) -> Result<Vec<StagingSlot>> {
        let mut count = self.count;
        while count > 0 {
            if let Some((mut all, first)) = link.offer_new(count * self.size)? {
                let slot = |start: usize| StagingSlot {
                    region: all.split_off(start),
                    place: Place { address: first.address + start as u64, ..first },
                };
                return Ok((0..count).rev().map(|index| index * self.size).map(slot).collect());
            }
            count /= 2;
        }
        let message = format!(
            "the link cannot register a chunk of {} bytes; raise the limit on locked memory \
             (ulimit -l), or use smaller chunks",
            self.size
        );
        Err(Error::with_message(ErrorKind::Limit, message))
    }

    pub(super) fn put_back(&mut self, slot: StagingSlot) {
        if let Some(free) = &mut self.free {
            free.push(slot);
        }
    }

    /// Leaks a slot that a failed device may still write. After the last, new ones are made.
    pub(super) fn lose(&mut self, slot: StagingSlot) {
        std::mem::forget(slot);
        self.count -= 1;
        if self.count == 0 {
            (self.free, self.count) = (None, 2);
        }
    }
}

/// Private buffers that are reused between chunks, since faulting in fresh pages costs more than
/// the encryption.
#[derive(Default)]
pub(super) struct Scratch(Vec<Region>);

impl Scratch {
    /// At least `len` bytes.
    pub(super) fn take(&mut self, len: usize) -> Result<Region> {
        let fitting = self.0.pop().filter(|region| region.len() >= len);
        fitting.map_or_else(|| Region::anonymous(len.next_power_of_two()), Ok)
    }

    pub(super) fn put_back(&mut self, region: Region) {
        self.0.push(region);
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
