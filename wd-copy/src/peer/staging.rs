//! The memory that chunks pass through when they cannot go straight from source to destination.

use wd_core::{Error, ErrorKind, Result, link::Place};

use super::wiring::Wiring;
use crate::Region;

/// Room for one chunk, which the peer can fetch. No other peer sees it.
pub(super) struct Slot {
    pub(super) region: Region,
    pub(super) place: Place,
}

pub(super) struct Slots {
    /// Made on first need. The one used last is on top, since it is still in the cache.
    free: Option<Vec<Slot>>,
    count: usize,
    size: usize,
    /// How many chunks are lent by offers. Each takes from the link's room for registrations.
    offers: usize,
    /// There was no room for slots, and there may be once an offer has ended.
    awaits_room: bool,
}

impl Slots {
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

    /// A send that no receive has matched may hold its slot for long, so half are kept from those.
    pub(super) fn take(&mut self, is_matched: bool, wiring: &mut Wiring) -> Result<Option<Slot>> {
        if self.free.is_none() {
            let slots = match self.make(wiring) {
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

    /// Makes fewer if the link cannot register that many.
    fn make(&self, wiring: &mut Wiring) -> Result<Vec<Slot>> {
        let mut count = self.count;
        while count > 0 {
            if let Some((mut all, first)) = wiring.offer_new(count * self.size)? {
                let slot = |start: usize| Slot {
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

    pub(super) fn put_back(&mut self, slot: Slot) {
        if let Some(free) = &mut self.free {
            free.push(slot);
        }
    }
}

/// Private buffers that are kept between chunks, since fresh pages cost more than the cipher.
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
