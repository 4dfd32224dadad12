//! What is registered with a link, and the slots through which private memory is sent.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use wd_core::{
    Result,
    link::{Access, Link, Place},
};

use crate::{Region, region::Storage};

/// Further regions are sent through the slots, whose own does not count.
const MOST_REGISTRATIONS: usize = 1024;

/// Registrations by their storage's address, which the weak reference keeps from being used again.
#[derive(Default)]
pub(super) struct Registry(HashMap<(usize, Access), (Weak<Storage>, Place)>);

impl Registry {
    /// Where `region` begins for the link, if it can be registered.
    pub(super) fn place(
        &mut self,
        link: &mut dyn Link,
        region: &Region,
        access: Access,
        is_slot: bool,
    ) -> Result<Option<Place>> {
        let Some(memory) = region.memory() else { return Ok(None) };
        let name = (Arc::as_ptr(region.storage()).addr(), access);
        if !self.0.contains_key(&name) {
            self.sweep(link)?;
            if (is_slot || self.0.len() < MOST_REGISTRATIONS)
                && let Some(place) = link.register(memory, access)?
            {
                self.0.insert(name, (Arc::downgrade(region.storage()), place));
            }
        }
        let offset = region.offset() as u64;
        Ok(self.0.get(&name).map(|&(_, place)| Place { address: place.address + offset, ..place }))
    }

    /// Ends the registrations of regions that have been dropped.
    pub(super) fn sweep(&mut self, link: &mut dyn Link) -> Result<()> {
        let mut dropped = self.0.extract_if(|_, (storage, _)| storage.strong_count() == 0);
        dropped.try_for_each(|(_, (_, place))| link.deregister(place))
    }
}

/// Registered room for one chunk each. No other peer sees it.
pub(super) struct Slots {
    /// Made on first need. The one used last is on top, since it is still in the cache.
    free: Option<Vec<Region>>,
    count: usize,
    size: usize,
}

impl Slots {
    pub(super) fn new(count: usize, size: usize) -> Self {
        Self { free: None, count: count.max(2), size }
    }

    pub(super) fn available(&self) -> usize {
        self.free.as_ref().map_or(self.count, Vec::len)
    }

    /// A send that no receive has matched may hold its slot for long, so half are kept from those.
    pub(super) fn take(&mut self, is_matched: bool) -> Result<Option<Region>> {
        if !is_matched && self.available() <= self.count.div_ceil(2) {
            return Ok(None);
        }
        if self.free.is_none() {
            let mut all = Region::untouched(self.count * self.size)?;
            self.free =
                Some((0..self.count).rev().map(|index| all.split_off(index * self.size)).collect());
        }
        Ok(self.free.as_mut().and_then(Vec::pop))
    }

    pub(super) fn put_back(&mut self, slot: Option<Region>) {
        if let Some(free) = &mut self.free {
            free.extend(slot);
        }
    }
}
