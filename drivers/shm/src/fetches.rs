//! The peer's regions, mapped read-only, and our copies out of them.
#![allow(unsafe_code)]

use std::{
    collections::{HashMap, VecDeque},
    os::fd::OwnedFd,
    ptr,
    sync::{
        Arc,
        atomic::{Ordering, fence},
    },
};

use memmap2::{MmapOptions, MmapRaw};
use wd_core::{
    Error, ErrorKind, Result,
    copy::cold,
    link::{Event, Fetch, Place, View},
};

use crate::{
    offers::{MAX_OFFERED, MAX_REGIONS},
    sealed,
    shared::{SharedRings, Word},
    system, violation,
};

const MAX_FETCHES: usize = 1024;
const MAX_FETCH_LEN: usize = 64 << 20;
/// The most that one poll copies.
const MAX_BYTES_PER_POLL: usize = 2 << 20;

struct PendingFetch {
    fetch: Fetch,
    copied: usize,
    /// How many region updates the peer had sent when this fetch was queued. It waits until we have
    /// read them all.
    updates: u64,
}

#[derive(Default)]
pub struct Fetches {
    regions: HashMap<u64, Arc<MmapRaw>>,
    mapped: u64,
    /// How many of the peer's region updates we have read.
    updates: u64,
    queue: VecDeque<PendingFetch>,
}

impl Fetches {
    pub fn map(&mut self, key: u64, file: &OwnedFd) -> Result<()> {
        let len = sealed::len(file)?;
        if self.regions.len() >= MAX_REGIONS || len > MAX_OFFERED - self.mapped {
            let cause = "the peer offered more than 4096 regions or 1 TiB";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        if len == 0 || self.regions.contains_key(&key) {
            return Err(violation("the peer offered an empty region, or one key twice"));
        }
        let region = MmapOptions::new().len(len as usize).map_raw_read_only(file);
        let region = region.map_err(|error| system("cannot map the peer's region", error))?;
        self.mapped += region.len() as u64;
        self.updates += 1;
        self.regions.insert(key, Arc::new(region));
        Ok(())
    }

    pub fn unmap(&mut self, key: u64) -> Result<()> {
        let region = self.regions.remove(&key);
        let region = region.ok_or(violation("the peer withdrew a region that it never offered"))?;
        self.mapped -= region.len() as u64;
        self.updates += 1;
        Ok(())
    }

    /// Whether the peer has sent region updates that we have not read.
    pub fn has_unread_updates(&self, shared: &SharedRings) -> bool {
        self.updates < shared.theirs().word(Word::RegionUpdates).load(Ordering::Acquire)
    }

    /// `None` if the peer has not offered these bytes. A fetch of them says what is wrong.
    pub fn view(&self, from: Place, len: usize) -> Option<View> {
        let region = self.regions.get(&from.key)?;
        let start = usize::try_from(from.address).ok()?;
        let bytes = ptr::slice_from_raw_parts(region.as_ptr().wrapping_add(start), len);
        (start.checked_add(len)? <= region.len()).then(|| View::new(bytes, region.clone()))
    }

    /// # Safety
    /// The destination must stay valid and untouched until it is reported, or `self` is dropped.
    pub unsafe fn push(&mut self, shared: &SharedRings, fetch: Fetch) -> Result<bool> {
        if !(1..=MAX_FETCH_LEN).contains(&fetch.to.len()) {
            return Err(Error::new(ErrorKind::InvalidSetting, "a fetch takes 1 byte to 64 MiB"));
        }
        let has_room = self.queue.len() < MAX_FETCHES;
        if has_room {
            let updates = shared.theirs().word(Word::RegionUpdates).load(Ordering::Acquire);
            self.queue.push_back(PendingFetch { fetch, copied: 0, updates });
        }
        Ok(has_room)
    }

    pub fn is_ready(&self) -> bool {
        self.queue.front().is_some_and(|pending| pending.updates <= self.updates)
    }

    /// Copies up to `MAX_BYTES_PER_POLL`, and reports the fetches that this completes.
    pub fn advance(
        &mut self,
        shared: &SharedRings,
        receive: &mut dyn FnMut(Event<'_>),
    ) -> Result<()> {
        let mut budget = MAX_BYTES_PER_POLL;
        while budget > 0 && self.is_ready() {
            let PendingFetch { fetch, copied, .. } = &mut self.queue[0];
            let region = self.regions.get(&fetch.from.key);
            let region = region.ok_or(violation("a fetch names a region that is not offered"))?;
            let end = fetch.from.address.checked_add(fetch.to.len() as u64);
            if end.is_none_or(|end| end > region.len() as u64) {
                return Err(violation("a fetch reaches past the end of the peer's region"));
            }
            let len = budget.min(fetch.to.len() - *copied);
            // SAFETY: the source is inside a sealed mapping, and `push` was promised the
            // destination. A peer that writes meanwhile only garbles its own data.
            unsafe {
                let src = region.as_ptr().add(fetch.from.address as usize + *copied);
                let dst = fetch.to.cast::<u8>().add(*copied);
                if fetch.is_cold {
                    cold::copy(src, dst, len);
                } else {
                    ptr::copy_nonoverlapping(src, dst, len);
                }
            }
            // A peer that has quiesced may be reusing its memory. If we read any such byte, we
            // see the flag too.
            fence(Ordering::SeqCst);
            if shared.theirs().is_closed() {
                break;
            }
            budget -= len;
            *copied += len;
            if *copied == fetch.to.len() {
                let tag = fetch.tag;
                self.queue.pop_front();
                receive(Event::Fetched(tag));
            }
        }
        Ok(())
    }
}
