//! The memory that is registered on one link.
#![allow(unsafe_code)]

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use wd_core::{
    Error, ErrorKind, Result,
    link::{Access, Memory, Place},
};

use crate::ofi::{Endpoint, Purpose, Region};

const MOST: usize = 4096;

struct Entry {
    /// None for a destination, if the provider needs no registration.
    region: Option<Region>,
    memory: Arc<Memory>,
    access: Access,
}

#[derive(Default)]
pub(crate) struct Regions {
    entries: HashMap<u64, Entry>,
    /// Closing a region does not stop a response that has begun. Its memory waits here, with the
    /// number of a send that was queued behind any such response.
    retired: VecDeque<(u64, Arc<Memory>)>,
}

impl Regions {
    pub(crate) fn add(
        &mut self,
        endpoint: &mut Endpoint,
        memory: &Arc<Memory>,
        access: Access,
    ) -> Result<Option<Place>> {
        if self.entries.len() + self.retired.len() >= MOST {
            return Ok(None);
        }
        let is_offered = access == Access::Offered;
        let bytes = memory.bytes().as_ptr();
        // Cards refuse an empty region, and a mapping always has one byte.
        let bytes = std::ptr::slice_from_raw_parts_mut(bytes.cast::<u8>(), bytes.len().max(1));
        let purpose = if is_offered { Purpose::PeerReads } else { Purpose::OurReads };
        let needs_region = is_offered || endpoint.rules.registers_local;
        // SAFETY: the memory is kept until a fence has passed, or the endpoint is closed.
        let region =
            needs_region.then(|| unsafe { endpoint.register(bytes, purpose) }).transpose()?;
        let key = match &region {
            Some(region) if is_offered => region.key(),
            _ => endpoint.random_key()?,
        };
        // A provider's cache gives one key to all registrations of the same memory.
        if self.entries.contains_key(&key) {
            return Ok(None);
        }
        self.entries.insert(key, Entry { region, memory: memory.clone(), access });
        let address = if endpoint.rules.uses_addresses { bytes.addr() as u64 } else { 0 };
        Ok(Some(Place { key, address }))
    }

    pub(crate) fn remove(&mut self, key: u64, fence: impl FnOnce() -> u64) -> Result<()> {
        let unknown =
            Error::new(ErrorKind::InvalidSetting, "no such memory is registered on this link");
        let Entry { region, memory, access } = self.entries.remove(&key).ok_or(unknown)?;
        if !region.is_none_or(Region::close) {
            self.retired.push_back((u64::MAX, memory));
            return Err(Error::new(
                ErrorKind::Unavailable,
                "the provider would not release memory",
            ));
        }
        if access == Access::Offered {
            self.retired.push_back((fence(), memory));
        }
        Ok(())
    }

    /// Frees what waited for the send of this number.
    pub(crate) fn release(&mut self, number: u64) {
        while self.retired.pop_front_if(|(fence, _)| *fence <= number).is_some() {}
    }

    /// The region of a destination, if `key` names one that holds all of `bytes`.
    pub(crate) fn landing(&self, key: Option<u64>, bytes: *mut [u8]) -> Option<&Region> {
        let entry = self.entries.get(&key?).filter(|entry| entry.access == Access::Landing)?;
        let offset = bytes.addr().checked_sub(entry.memory.bytes().addr().get())?;
        entry.region.as_ref().filter(|_| offset + bytes.len() <= entry.memory.bytes().len())
    }

    /// Gives up the registrations, and keeps their memory.
    pub(crate) fn take_regions(&mut self) -> impl Iterator<Item = Region> {
        self.entries.values_mut().filter_map(|entry| entry.region.take())
    }
}
