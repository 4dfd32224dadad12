//! The regions that are registered with a link as a whole.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use wd_core::{
    Result,
    link::{Access, Link, Place},
};

use crate::{Region, region::Storage};

/// Regions beyond this number are copied through the staging slots instead.
const MAX_REGISTRATIONS: usize = 1024;

/// Registrations, keyed by the address of their storage. The weak reference keeps that address from
/// being reused.
#[derive(Default)]
pub(super) struct Registry(HashMap<(usize, Access), (Weak<Storage>, Place)>);

impl Registry {
    /// Where `region` begins for the link, if it can be registered.
    pub(super) fn place(
        &mut self,
        link: &mut dyn Link,
        region: &Region,
        access: Access,
    ) -> Result<Option<Place>> {
        let Some(memory) = region.memory() else { return Ok(None) };
        let key = (Arc::as_ptr(region.storage()).addr(), access);
        if !self.0.contains_key(&key) {
            self.sweep(link)?;
            if self.0.len() < MAX_REGISTRATIONS
                && let Some(place) = link.register(memory, access)?
            {
                self.0.insert(key, (Arc::downgrade(region.storage()), place));
            }
        }
        let offset = region.offset() as u64;
        Ok(self.0.get(&key).map(|&(_, place)| Place { address: place.address + offset, ..place }))
    }

    /// Ends the registrations of regions that have been dropped.
    pub(super) fn sweep(&mut self, link: &mut dyn Link) -> Result<()> {
        let mut dropped = self.0.extract_if(|_, (storage, _)| storage.strong_count() == 0);
        dropped.try_for_each(|(_, (_, place))| link.deregister(place))
    }
}
