//! Turns fetches into remote reads.
#![allow(unsafe_code)]

use std::{collections::VecDeque, ptr};

use wd_core::{Error, ErrorKind, Result, link::Fetch};

use crate::{
    ofi::{Endpoint, Purpose, Region},
    regions::Regions,
};

const MOST_FETCHES: usize = 64;
const MOST_READS: usize = 32;
const LONGEST_READ: usize = 2 << 20;
/// tcp sends no message while it has a read to answer. So after this many bytes the reads are left
/// to run out, which lets the peer's messages through.
const LONGEST_BURST: usize = 32 << 20;

struct Job {
    fetch: Fetch,
    /// How many of its bytes have been asked for.
    started: usize,
    reads: usize,
    /// A registration for this fetch alone.
    region: Option<Region>,
}

pub(crate) struct Fetches {
    jobs: Vec<Option<Job>>,
    free: Vec<usize>,
    /// Jobs with bytes that have not been asked for.
    waiting: VecDeque<usize>,
    reads: usize,
    burst: usize,
}

impl Fetches {
    pub(crate) fn new() -> Self {
        Self {
            jobs: (0..MOST_FETCHES).map(|_| None).collect(),
            free: (0..MOST_FETCHES).collect(),
            waiting: VecDeque::with_capacity(MOST_FETCHES),
            reads: 0,
            burst: 0,
        }
    }

    /// # Safety
    /// As for [`Link::fetch`](wd_core::link::Link::fetch).
    pub(crate) unsafe fn push(&mut self, fetch: Fetch) -> bool {
        let Some(index) = self.free.pop() else { return false };
        self.jobs[index] = Some(Job { fetch, started: 0, reads: 0, region: None });
        self.waiting.push_back(index);
        true
    }

    pub(crate) fn can_resume(&self) -> bool {
        !self.waiting.is_empty() && self.reads < MOST_READS && self.burst < LONGEST_BURST
    }

    /// Starts as many reads as there is room for.
    pub(crate) fn resume(&mut self, endpoint: &mut Endpoint, regions: &Regions) -> Result<()> {
        while self.can_resume() {
            let index = self.waiting[0];
            let job = self.jobs[index].as_mut().expect("a waiting job exists");
            let Fetch { from, to, landing, .. } = job.fetch;
            let landing = regions.landing(landing, to);
            if endpoint.rules.registers_local && landing.is_none() && job.region.is_none() {
                // SAFETY: `push` was promised the destination until the job ends, as the region does.
                job.region = Some(unsafe { endpoint.register(to, Purpose::OurReads) }?);
            }
            let len = (to.len() - job.started).min(LONGEST_READ).min(endpoint.rules.longest_read);
            let piece =
                ptr::slice_from_raw_parts_mut(to.cast::<u8>().wrapping_add(job.started), len);
            let (address, region) =
                (from.address + job.started as u64, landing.or(job.region.as_ref()));
            // SAFETY: the piece lies in that destination.
            if !unsafe { endpoint.read(index, from.key, address, piece, region) }? {
                break;
            }
            (job.started, job.reads) = (job.started + len, job.reads + 1);
            (self.reads, self.burst) = (self.reads + 1, self.burst + len);
            if job.started == to.len() {
                self.waiting.pop_front();
            }
        }
        Ok(())
    }

    /// Counts a finished read, and returns its fetch's tag if that is now complete.
    pub(crate) fn finish_read(&mut self, index: usize) -> Result<Option<u64>> {
        let job = self.jobs.get_mut(index).and_then(Option::as_mut).filter(|job| job.reads > 0);
        let job = job
            .ok_or(Error::new(ErrorKind::Corrupt, "something completed that was never started"))?;
        (job.reads, self.reads) = (job.reads - 1, self.reads - 1);
        if self.reads == 0 {
            self.burst = 0;
        }
        if job.reads > 0 || job.started < job.fetch.to.len() {
            return Ok(None);
        }
        self.free.push(index);
        Ok(self.jobs[index].take().map(|job| job.fetch.tag))
    }

    pub(crate) fn is_reading(&self) -> bool {
        self.reads > 0
    }

    pub(crate) fn take_regions(&mut self) -> impl Iterator<Item = Region> {
        self.jobs.iter_mut().filter_map(|job| job.take()?.region)
    }
}
