//! Turns fetches into remote reads.
//!
//! If the provider needs local memory registered, a destination is registered for one read at a
//! time, so that the peer keeps no access to it. Only whole pages are registered, since a
//! registered page may be unmapped in a forked child. The rest, and whatever cannot be registered,
//! is copied from bounce buffers.
#![allow(unsafe_code)]

use std::{collections::VecDeque, ptr};

use wd_core::{Error, ErrorKind, Result, link::Fetch};

use crate::{
    frames::BATCH,
    ofi::{Endpoint, MemoryRegion, RegionAccess, page_size},
};

const MAX_FETCHES: usize = 64;
const MAX_READ_LEN: usize = 2 << 20;
/// The tcp provider sends no message while it has a read to answer. So after this many bytes we let
/// the reads in flight finish before starting more, which lets the peer's messages through.
const MAX_BURST_LEN: usize = 32 << 20;

struct FetchJob {
    fetch: Fetch,
    /// How many of its bytes have had a read started.
    started: usize,
    reads: usize,
    cannot_register: bool,
}

struct Read {
    job: usize,
    /// Where it lies in the job's destination.
    offset: usize,
    len: usize,
    target: ReadTarget,
}

enum ReadTarget {
    Direct(Option<MemoryRegion>),
    Bounce(usize),
}

pub(crate) struct Fetches {
    jobs: Vec<Option<FetchJob>>,
    /// The jobs that still have reads to start.
    waiting: VecDeque<usize>,
    reads: Vec<Option<Read>>,
    reads_in_flight: usize,
    free_bounces: Vec<usize>,
    /// The next read must wait for a bounce buffer or locked memory that an earlier read holds.
    is_stalled: bool,
    burst: usize,
}

impl Fetches {
    pub(crate) fn new() -> Self {
        Self {
            jobs: (0..MAX_FETCHES).map(|_| None).collect(),
            waiting: VecDeque::with_capacity(MAX_FETCHES),
            reads: (0..Endpoint::READS).map(|_| None).collect(),
            reads_in_flight: 0,
            free_bounces: (0..Endpoint::BOUNCES).collect(),
            is_stalled: false,
            burst: 0,
        }
    }

    /// # Safety
    /// As for [`Link::fetch`](wd_core::link::Link::fetch).
    pub(crate) unsafe fn push(&mut self, fetch: Fetch) -> bool {
        let Some(index) = self.jobs.iter().position(Option::is_none) else { return false };
        self.jobs[index] = Some(FetchJob { fetch, started: 0, reads: 0, cannot_register: false });
        self.waiting.push_back(index);
        true
    }

    pub(crate) fn can_resume(&self) -> bool {
        !(self.waiting.is_empty() || self.is_stalled)
            && self.reads_in_flight < Endpoint::READS
            && self.burst < MAX_BURST_LEN
    }

    /// Starts as many reads as there is room for.
    pub(crate) fn resume(&mut self, endpoint: &mut Endpoint) -> Result<()> {
        while self.can_resume() {
            let Some(read) = self.next_read(self.waiting[0], endpoint) else {
                self.is_stalled = true;
                break;
            };
            let index = self.reads.iter().position(Option::is_none).expect("a read is free");
            let job = self.jobs[read.job].as_mut().expect("a waiting job exists");
            let (key, address) = (job.fetch.from.key, job.fetch.from.address + read.offset as u64);
            let is_posted = match &read.target {
                // SAFETY: `push` was promised the destination until the job ends.
                ReadTarget::Direct(region) => unsafe {
                    endpoint.read(index, key, address, job.part(read.len), region.as_ref())
                },
                &ReadTarget::Bounce(buffer) => {
                    endpoint.read_to_bounce(index, key, address, buffer, read.len)
                }
            };
            if !is_posted? {
                break;
            }
            self.free_bounces.pop_if(|_| matches!(read.target, ReadTarget::Bounce(_)));
            (job.started, job.reads) = (job.started + read.len, job.reads + 1);
            (self.reads_in_flight, self.burst) = (self.reads_in_flight + 1, self.burst + read.len);
            self.waiting.pop_front_if(|_| job.started == job.fetch.to.len());
            self.reads[index] = Some(read);
        }
        Ok(())
    }

    /// The job's next read, unless that must wait for an earlier one to finish.
    fn next_read(&mut self, index: usize, endpoint: &mut Endpoint) -> Option<Read> {
        let job = self.jobs[index].as_mut().expect("a waiting job exists");
        let (offset, left) = (job.started, job.fetch.to.len() - job.started);
        let len = left.min(MAX_READ_LEN).min(endpoint.attrs.max_read_len);
        let read = |len, target| Some(Read { job: index, offset, len, target });
        if !endpoint.attrs.registers_local {
            return read(len, ReadTarget::Direct(None));
        }
        let page = page_size();
        let (to_boundary, pages) = (job.part(0).addr().wrapping_neg() % page, len / page * page);
        let is_worth_registering = pages > BATCH && !job.cannot_register;
        if is_worth_registering && to_boundary == 0 {
            // SAFETY: `push` was promised the destination until the job ends, and the read ends first.
            match unsafe { endpoint.register(job.part(pages), RegionAccess::OurReads) } {
                Ok(region) => return read(pages, ReadTarget::Direct(Some(region))),
                // The limit on locked memory may allow it once the others have been released.
                Err(_) if self.reads_in_flight > 0 => return None,
                Err(error) => {
                    log::debug!("a fetch goes through bounce buffers: {}", error.cause());
                    job.cannot_register = true;
                }
            }
        }
        let len = if is_worth_registering && to_boundary > 0 { to_boundary } else { len };
        read(len.min(BATCH), ReadTarget::Bounce(*self.free_bounces.last()?))
    }

    /// Counts a finished read, and returns its fetch's tag if that is now complete.
    pub(crate) fn finish_read(&mut self, index: usize, endpoint: &Endpoint) -> Result<Option<u64>> {
        let read = self.reads.get_mut(index).and_then(Option::take);
        let Read { job: index, offset, len, target } = read
            .ok_or(Error::new(ErrorKind::Corrupt, "something completed that was never started"))?;
        let job = self.jobs[index].as_mut().expect("a job outlasts its reads");
        if let ReadTarget::Bounce(buffer) = target {
            // SAFETY: the read has filled the buffer, and `push` was promised the destination.
            unsafe {
                job.fetch.to.cast::<u8>().add(offset).copy_from(endpoint.bounce(buffer), len)
            };
            self.free_bounces.push(buffer);
        }
        (job.reads, self.reads_in_flight) = (job.reads - 1, self.reads_in_flight - 1);
        self.is_stalled = false;
        if self.reads_in_flight == 0 {
            self.burst = 0;
        }
        let done =
            self.jobs[index].take_if(|job| job.reads == 0 && job.started == job.fetch.to.len());
        Ok(done.map(|job| job.fetch.tag))
    }

    pub(crate) fn is_reading(&self) -> bool {
        self.reads_in_flight > 0
    }

    pub(crate) fn take_regions(&mut self) -> impl Iterator<Item = MemoryRegion> {
        self.reads.iter_mut().filter_map(|read| match read.take()?.target {
            ReadTarget::Direct(region) => region,
            ReadTarget::Bounce(_) => None,
        })
    }
}

impl FetchJob {
    /// The next `len` bytes of the destination.
    fn part(&self, len: usize) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.fetch.to.cast::<u8>().wrapping_add(self.started), len)
    }
}
