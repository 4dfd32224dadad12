//! The endpoint of one link, with a domain and queues of its own.

use std::{mem, os::fd::BorrowedFd, ptr, sync::Arc};

use wd_core::{Error, ErrorKind, Result};

use super::{
    Change, Network, abi::*, buffers::Buffers, contexts::Contexts, events::Events,
    info::ProviderAttrs, object::Object,
};
use crate::frames::BATCH;

/// Buffers below this index are for sends, and the rest are for receives.
const SENDS: usize = 16;
pub(super) const BUFFERS: usize = 32;
/// Operation contexts from this index up identify reads. Lower ones identify buffers.
const FIRST_READ: usize = BUFFERS;
/// libfabric's `FI_ADDR_UNSPEC`.
pub(super) const NO_ADDRESS: u64 = u64::MAX;
/// Some providers' keys are short enough to collide.
const KEY_DRAWS: usize = 4;

#[derive(Clone, Copy)]
pub(crate) enum Completion {
    Sent { buffer: usize },
    Received { buffer: usize, len: usize },
    Read { index: usize },
}

#[derive(Clone, Copy)]
#[repr(u64)]
pub(crate) enum RegionAccess {
    PeerReads = FI_REMOTE_READ,
    OurReads = FI_READ,
    Messages = FI_SEND | FI_RECV,
}

/// Registered memory. It is dropped before its endpoint's domain.
pub(crate) struct MemoryRegion(Object<fid_mr>);

impl MemoryRegion {
    pub(crate) fn key(&self) -> u64 {
        // SAFETY: it is open.
        unsafe { (*self.0.raw()).key }
    }

    fn descriptor(region: Option<&Self>) -> Pointer {
        // SAFETY: it is open.
        region.map_or(ptr::null_mut(), |region| unsafe { (*region.0.raw()).mem_desc })
    }

    pub(crate) fn close(self) -> bool {
        self.0.close()
    }
}

pub(crate) struct Endpoint {
    pub(super) endpoint: Object<fid_ep>,
    pub(super) buffer_region: Option<MemoryRegion>,
    pub(super) bounce_region: Option<MemoryRegion>,
    pub(super) completions: Object<fid_cq>,
    /// Only an RDM endpoint has an address vector, and only a connected one has events.
    pub(super) addresses: Option<Object<fid_av>>,
    pub(super) domain: Object<fid_domain>,
    pub(super) events: Option<Events>,
    pub(super) network: Arc<Network>,
    pub(super) buffers: Buffers,
    /// Registered separately from `buffers`, because iWARP lets the peer write any memory that is
    /// the target of a read.
    pub(super) bounces: Buffers,
    pub(super) contexts: Contexts,
    /// A bit for each buffer that the provider holds.
    pub(super) posted_buffers: u32,
    /// The peer's entry in the address vector. A connected endpoint ignores it.
    pub(super) peer: u64,
    /// Whether the completion queue has a descriptor.
    pub(super) can_wait: bool,
    pub attrs: ProviderAttrs,
}

impl Endpoint {
    pub(crate) const SENDS: usize = SENDS;
    pub(crate) const RECEIVES: usize = BUFFERS - SENDS;
    /// The most reads in flight. With the sends and receives, they fit the completion queue.
    pub(crate) const READS: usize = 32;
    pub(crate) const BOUNCES: usize = 4;

    /// A key that the peer cannot guess.
    fn random_key(&self) -> Result<u64> {
        let random = getrandom::u64().map_err(|error| {
            Error::with_message(ErrorKind::Io, format!("cannot draw a key: {error}"))
        })?;
        Ok(random >> (64 - 8 * self.attrs.key_bytes))
    }

    /// # Safety
    /// The bytes stay valid while the provider can use them, and the region is closed before
    /// [`close`](Self::close) ends.
    pub(crate) unsafe fn register(
        &mut self,
        bytes: *mut [u8],
        access: RegionAccess,
    ) -> Result<MemoryRegion> {
        let mut keys = [0; KEY_DRAWS];
        keys.iter_mut().try_for_each(|key| self.random_key().map(|random| *key = random))?;
        let library = self.network.library;
        // SAFETY: the caller's promise, and the endpoint is open.
        unsafe {
            let region = Object::open(
                library,
                "register memory (is the limit on locked memory, ulimit -l, too low?)",
                |out| {
                    let register = |key| call!(self.domain.raw(), mr => reg(bytes.cast(), bytes.len(), access as u64, 0, key, 0, out, ptr::null_mut()));
                    keys.into_iter()
                        .map(register)
                        .find(|&code| code != -FI_ENOKEY)
                        .unwrap_or(-FI_ENOKEY)
                },
            )?;
            if self.attrs.binds_regions {
                let (fid, action) = (region.fid(), "bind memory to the endpoint");
                library.check(call!(fid, ops => bind(self.endpoint.fid().cast(), 0)), action)?;
                library.check(call!(fid, ops => control(FI_ENABLE, ptr::null_mut())), action)?;
            }
            Ok(MemoryRegion(region))
        }
    }

    /// Whether the provider holds this buffer.
    pub(crate) fn is_posted(&self, buffer: usize) -> bool {
        self.posted_buffers & 1 << buffer != 0
    }

    /// A copy of the start of a send buffer, which the provider may hold.
    pub(crate) fn copy_of_send(&self, buffer: usize, len: usize) -> Vec<u8> {
        assert!(buffer < SENDS && len <= BATCH);
        // SAFETY: it lies in the buffer, and the provider only reads a send's.
        unsafe { std::slice::from_raw_parts(self.buffers.start(buffer), len) }.to_vec()
    }

    pub(crate) fn buffer(&mut self, index: usize) -> &mut [u8] {
        assert!(!self.is_posted(index), "the provider holds this buffer");
        // SAFETY: just checked.
        unsafe { self.buffers.get(index) }
    }

    /// Posts a buffer for the next batch that arrives.
    pub(crate) fn receive(&mut self, buffer: usize) -> Result<()> {
        let (start, region) =
            (self.buffers.start(buffer), MemoryRegion::descriptor(self.buffer_region.as_ref()));
        // SAFETY: the buffer outlives the endpoint, and `posted_buffers` keeps the driver off it.
        let code = unsafe {
            call!(self.endpoint.raw(), msg => recv(start, BATCH, region, NO_ADDRESS, self.contexts.address(buffer)))
        };
        self.posted_buffers |= u32::from(code == 0) << buffer;
        self.network.library.check(code as i32, "receive")
    }

    /// Posts a send. The provider holds the buffer until its completion. With `false`, try again
    /// later.
    pub(crate) fn send(&mut self, buffer: usize, len: usize) -> Result<bool> {
        let (start, region) = (
            self.buffer(buffer)[..len].as_mut_ptr(),
            MemoryRegion::descriptor(self.buffer_region.as_ref()),
        );
        // SAFETY: as for `receive`.
        let code = unsafe {
            call!(self.endpoint.raw(), msg => send(start, len, region, self.peer, self.contexts.address(buffer)))
        };
        self.posted_buffers |= u32::from(code == 0) << buffer;
        self.check_posted(code, "send")
    }

    /// Sends a copy of a short batch, with no completion.
    pub(crate) fn inject(&mut self, buffer: usize, len: usize) -> Result<bool> {
        let start = self.buffer(buffer)[..len].as_ptr();
        // SAFETY: the bytes are copied during the call.
        let code = unsafe { call!(self.endpoint.raw(), msg => inject(start, len, self.peer)) };
        self.check_posted(code, "send")
    }

    /// # Safety
    /// `to` is the provider's until the completion, or until the endpoint is closed.
    pub(crate) unsafe fn read(
        &self,
        index: usize,
        key: u64,
        address: u64,
        to: *mut [u8],
        region: Option<&MemoryRegion>,
    ) -> Result<bool> {
        let (region, context) =
            (MemoryRegion::descriptor(region), self.contexts.address(FIRST_READ + index));
        // SAFETY: the caller's promise.
        let code = unsafe {
            call!(self.endpoint.raw(), rma => read(to.cast(), to.len(), region, self.peer, address, key, context))
        };
        self.check_posted(code, "fetch")
    }

    pub(crate) fn read_to_bounce(
        &self,
        index: usize,
        key: u64,
        address: u64,
        buffer: usize,
        len: usize,
    ) -> Result<bool> {
        let to = ptr::slice_from_raw_parts_mut(self.bounces.start(buffer), len.min(BATCH));
        // SAFETY: the buffer outlives the endpoint, and no reference to it is ever made.
        unsafe { self.read(index, key, address, to, self.bounce_region.as_ref()) }
    }

    pub(crate) fn bounce(&self, buffer: usize) -> *const u8 {
        self.bounces.start(buffer)
    }

    fn check_posted(&self, code: isize, action: &str) -> Result<bool> {
        if code == -FI_EAGAIN {
            return Ok(false);
        }
        self.network.library.check(code as i32, action).map(|()| true)
    }

    /// Drives the provider's progress, and returns the completions, or else one failure.
    pub(crate) fn reap<'a>(
        &mut self,
        out: &'a mut [Completion; BUFFERS],
    ) -> Result<&'a [Completion]> {
        let mut entries = [const { mem::MaybeUninit::<fi_cq_msg_entry>::uninit() }; BUFFERS];
        // SAFETY: the call is told how many entries fit.
        let count = unsafe {
            call!(self.completions.raw(), ops => read(entries.as_mut_ptr().cast(), BUFFERS))
        };
        if count < 0 && count != -FI_EAGAIN {
            return Err(self.failure(count));
        }
        let count = count.max(0) as usize;
        for (entry, completion) in entries[..count].iter().zip(&mut *out) {
            // SAFETY: the call filled these in.
            let fi_cq_msg_entry { op_context, len, .. } = unsafe { entry.assume_init() };
            let index = self.contexts.index(op_context);
            *completion = match index {
                ..SENDS => Completion::Sent { buffer: index },
                SENDS..BUFFERS => Completion::Received { buffer: index, len },
                _ => Completion::Read { index: index - FIRST_READ },
            };
            if index < BUFFERS {
                self.posted_buffers &= !(1 << index);
            }
        }
        Ok(&out[..count])
    }

    #[cold]
    fn failure(&mut self, code: isize) -> Error {
        let (queue, library) = (self.completions.raw(), self.network.library);
        // SAFETY: zero is valid, and the entry is as long as our interface version says.
        let cause = unsafe {
            let mut entry = fi_cq_err_entry { err: code as i32, ..mem::zeroed() };
            if code == -FI_EAVAIL {
                call!(queue, ops => readerr(&mut entry, 0));
            }
            if matches!(entry.err, libc::ECANCELED | libc::ENOTCONN) {
                return CLOSED;
            }
            let source = (queue.cast(), (*(*queue).ops).strerror);
            library.explain(entry.err, source, (entry.prov_errno, entry.err_data))
        };
        Error::with_message(ErrorKind::Unavailable, cause)
    }

    /// The descriptors of the queues that have one, the completion queue's first.
    pub(crate) fn descriptors(&self) -> Result<Vec<BorrowedFd<'_>>> {
        let completions = self.can_wait.then(|| self.completions.descriptor(self.network.library));
        completions.into_iter().chain(self.events.as_ref().map(Events::descriptor)).collect()
    }

    pub(crate) fn next_change(&mut self) -> Option<Change> {
        self.events.as_mut()?.next()
    }

    /// Whether the queues that have a descriptor are empty.
    pub(crate) fn may_sleep(&mut self) -> bool {
        // Checking the event queue can add completions, so the completion queue is checked last.
        self.events.as_mut().is_none_or(Events::may_sleep)
            && (!self.can_wait || self.network.may_sleep_on(&self.completions))
    }

    /// Tells the peer that the connection has ended. If the provider's `fi_shutdown` is not safe to
    /// call, closing the endpoint does that instead.
    pub(crate) fn shut_down(&mut self) {
        if self.network.may_shut_down {
            // SAFETY: it is open.
            unsafe { call!(self.endpoint.raw(), cm => shutdown(0)) };
        }
    }

    /// Returns whether the provider has released all memory. If not, the rest is leaked.
    pub(crate) fn close(self, regions: impl Iterator<Item = MemoryRegion>) -> bool {
        let Self { endpoint, completions, addresses, domain, events, network, .. } = self;
        let mut regions = regions.chain(self.buffer_region).chain(self.bounce_region).fuse();
        let mut close_regions =
            || regions.by_ref().fold(true, |are_closed, region| region.close() & are_closed);
        // Regions outlast the operations that use them, unless they keep the endpoint from closing.
        let is_unbound = !self.attrs.binds_regions || close_regions();
        let is_stopped = is_unbound & endpoint.close() & close_regions();
        let is_closed =
            is_stopped & completions.close() & addresses.is_none_or(Object::close) & domain.close();
        drop(events);
        if !is_closed {
            mem::forget((network, self.buffers, self.bounces, self.contexts));
        }
        is_closed
    }
}

pub(crate) const CLOSED: Error =
    Error::new(ErrorKind::Unavailable, "the peer closed the connection");
