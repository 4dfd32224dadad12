//! The memory that is offered on one link.
#![allow(unsafe_code)]

use std::{
    collections::{HashMap, VecDeque},
    mem,
};

use wd_core::{
    Error, ErrorKind, Result,
    link::{Owner, Place},
};

use crate::{
    fetches::Fetches,
    ofi::{Endpoint, MemoryRegion, RegionAccess},
};

const MAX_REGIONS: usize = 4096;

#[derive(Default)]
pub(crate) struct Regions {
    /// By key. The region is `None` once the link has closed it.
    entries: HashMap<u64, (Option<MemoryRegion>, Owner)>,
    /// Closing a region does not stop a read response that has begun. So its memory is kept here
    /// until a send that was queued behind any such response, and whose number is given, has
    /// completed.
    retired: VecDeque<(u64, Owner)>,
}

impl Regions {
    /// Returns `None` if there is no room, as under a low limit on locked memory. The link stays
    /// usable.
    ///
    /// # Safety
    /// As for [`Link::offer`](wd_core::link::Link::offer).
    pub(crate) unsafe fn add(
        &mut self,
        endpoint: &mut Endpoint,
        bytes: *const [u8],
        owner: Owner,
    ) -> Option<Place> {
        if self.entries.len() + self.retired.len() >= MAX_REGIONS {
            return None;
        }
        // SAFETY: the owner is kept until a fence has passed, or the endpoint is closed.
        let region = unsafe { endpoint.register(bytes.cast_mut(), RegionAccess::PeerReads) };
        let region = region.inspect_err(|error| log::debug!("{}", error.cause())).ok()?;
        // A provider's cache gives one key to all registrations of the same memory.
        let key = Some(region.key()).filter(|key| !self.entries.contains_key(key))?;
        self.entries.insert(key, (Some(region), owner));
        Some(Place {
            key,
            address: if endpoint.attrs.uses_addresses { bytes.addr() as u64 } else { 0 },
        })
    }

    pub(crate) fn remove(&mut self, key: u64, fence: impl FnOnce() -> u64) -> Result<()> {
        let unknown =
            Error::new(ErrorKind::InvalidSetting, "no such memory is registered on this link");
        let (region, owner) = self.entries.remove(&key).ok_or(unknown)?;
        if !region.is_none_or(MemoryRegion::close) {
            self.retired.push_back((u64::MAX, owner));
            return Err(Error::new(
                ErrorKind::Unavailable,
                "the provider would not release memory",
            ));
        }
        self.retired.push_back((fence(), owner));
        Ok(())
    }

    /// Frees what waited for the send of this number.
    pub(crate) fn release(&mut self, number: u64) {
        while self.retired.pop_front_if(|(fence, _)| *fence <= number).is_some() {}
    }

    /// Tries to end the peer's access while the endpoint stays open, and returns whether it has.
    pub(crate) fn revoke(&mut self, endpoint: &Endpoint) -> bool {
        if endpoint.attrs.revokes_at_once && self.take_regions().all(MemoryRegion::close) {
            *self = Self::default();
        }
        self.entries.is_empty() && self.retired.is_empty()
    }

    /// Closes the endpoint with all its regions, and returns whether the provider has released all
    /// memory. If not, offered memory is leaked.
    pub(crate) fn close_with(mut self, endpoint: Endpoint, mut fetches: Fetches) -> bool {
        let has_released_memory = endpoint.close(self.take_regions().chain(fetches.take_regions()));
        if !has_released_memory {
            mem::forget(self);
        }
        has_released_memory
    }

    /// Gives up the registrations, and keeps their memory.
    fn take_regions(&mut self) -> impl Iterator<Item = MemoryRegion> {
        self.entries.values_mut().filter_map(|(region, _)| region.take())
    }
}
