//! One connection, with a domain and queues of its own.

use std::{mem, os::fd::BorrowedFd, ptr, sync::Arc};

use wd_core::{Error, ErrorKind, Result};

use super::{
    Info, Network, abi::*, buffers::Buffers, cache, events::Events, info::ProviderAttrs,
    object::Object, process::preserving_signal_handlers,
};
use crate::{GREETING, frames::BATCH};

/// Buffers below this index are for sends, and the rest are for receives.
const SENDS: usize = 16;
const BUFFERS: usize = 32;
/// Operation contexts from this value up identify reads. Lower ones identify buffers.
const FIRST_READ: usize = BUFFERS;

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
    endpoint: Object<fid_ep>,
    buffer_region: Option<MemoryRegion>,
    bounce_region: Option<MemoryRegion>,
    completions: Object<fid_cq>,
    domain: Object<fid_domain>,
    pub events: Events,
    buffers: Buffers,
    /// Registered separately from `buffers`, because iWARP lets the peer write any memory that is
    /// the target of a read.
    bounces: Buffers,
    /// A bit for each buffer that the provider holds.
    posted_buffers: u32,
    pub attrs: ProviderAttrs,
}

impl Endpoint {
    pub(crate) const SENDS: usize = SENDS;
    pub(crate) const RECEIVES: usize = BUFFERS - SENDS;
    /// The most reads in flight. With the sends and receives, they fit the completion queue.
    pub(crate) const READS: usize = 32;
    pub(crate) const BOUNCES: usize = 4;

    /// Accepts the connection request that `info` describes, or else connects to its destination.
    pub(crate) fn open(network: &Arc<Network>, info: &Info, action: &str) -> Result<Self> {
        let (library, none, request) = (network.library, ptr::null_mut(), info.fields().handle);
        // SAFETY: all are open objects of one fabric, and children are dropped first, here as in
        // `Self`. Zero is every attribute's default.
        preserving_signal_handlers(|| unsafe {
            let (buffers, bounces) = (Buffers::new(BUFFERS)?, Buffers::new(Self::BOUNCES)?);
            let events = Events::open(network)?;
            let domain = Object::open(
                library,
                action,
                |out| call!(network.object.raw(), ops => domain(info.raw(), out, none)),
            )?;
            let mut attributes = fi_cq_attr {
                size: 256,
                format: FI_CQ_FORMAT_MSG,
                wait_obj: FI_WAIT_FD,
                ..mem::zeroed()
            };
            let completions = Object::open(
                library,
                action,
                |out| call!(domain.raw(), ops => cq_open(&mut attributes, out, none)),
            )?;
            let endpoint = Object::open(
                library,
                action,
                |out| call!(domain.raw(), ops => endpoint(info.raw(), out, none)),
            );
            // Even a failed call may have used up the request.
            (*info.raw()).handle = none;
            let (endpoint, attrs) = (endpoint?, info.attrs());
            let (fid, raw) = (endpoint.fid(), endpoint.raw());
            let mut this = Self {
                endpoint,
                buffer_region: None,
                bounce_region: None,
                completions,
                domain,
                events,
                buffers,
                bounces,
                posted_buffers: 0,
                attrs,
            };
            library.check(call!(fid, ops => bind(this.events.queue.fid().cast(), 0)), action)?;
            library.check(
                call!(fid, ops => bind(this.completions.fid().cast(), FI_SEND | FI_RECV)),
                action,
            )?;
            library.check(call!(fid, ops => control(FI_ENABLE, none)), action)?;
            if attrs.registers_local {
                this.buffer_region =
                    Some(this.register(this.buffers.all(), RegionAccess::Messages)?);
                this.bounce_region =
                    Some(this.register(this.bounces.all(), RegionAccess::OurReads)?);
            }
            if info.is_of("verbs") {
                cache::refuse_if_on(&mut this)?;
            }
            (SENDS..BUFFERS).try_for_each(|buffer| this.receive(buffer))?;
            let code = if request.is_null() {
                call!(raw, cm => connect(info.fields().dest_addr, GREETING.as_ptr(), GREETING.len()))
            } else {
                call!(raw, cm => accept(ptr::null(), 0))
            };
            library.check(code, action).map(|()| this)
        })
    }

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
        let key = self.random_key()?;
        // SAFETY: the caller's promise.
        let region = unsafe {
            Object::open(
                self.events.network.library,
                "register memory (is the limit on locked memory, ulimit -l, too low?)",
                |out| call!(self.domain.raw(), mr => reg(bytes.cast(), bytes.len(), access as u64, 0, key, 0, out, ptr::null_mut())),
            )
        };
        region.map(MemoryRegion)
    }

    pub(crate) fn buffer(&mut self, index: usize) -> &mut [u8] {
        assert!(self.posted_buffers & 1 << index == 0, "the provider holds this buffer");
        // SAFETY: just checked.
        unsafe { self.buffers.get(index) }
    }

    /// Posts a buffer for the next batch that arrives.
    pub(crate) fn receive(&mut self, buffer: usize) -> Result<()> {
        let (start, region) =
            (self.buffers.start(buffer), MemoryRegion::descriptor(self.buffer_region.as_ref()));
        // SAFETY: the buffer outlives the endpoint, and `posted_buffers` keeps the driver off it.
        let code =
            unsafe { call!(self.endpoint.raw(), msg => recv(start, BATCH, region, 0, buffer + 1)) };
        self.posted_buffers |= u32::from(code == 0) << buffer;
        self.events.network.library.check(code as i32, "receive")
    }

    /// Posts a send. The provider holds the buffer until its completion. With `false`, try again
    /// later.
    pub(crate) fn send(&mut self, buffer: usize, len: usize) -> Result<bool> {
        let (start, region) = (
            self.buffer(buffer)[..len].as_mut_ptr(),
            MemoryRegion::descriptor(self.buffer_region.as_ref()),
        );
        // SAFETY: as for `receive`.
        let code =
            unsafe { call!(self.endpoint.raw(), msg => send(start, len, region, 0, buffer + 1)) };
        self.posted_buffers |= u32::from(code == 0) << buffer;
        self.check_posted(code, "send")
    }

    /// Sends a copy of a short batch, with no completion.
    pub(crate) fn inject(&mut self, buffer: usize, len: usize) -> Result<bool> {
        let start = self.buffer(buffer)[..len].as_ptr();
        // SAFETY: the bytes are copied during the call.
        let code = unsafe { call!(self.endpoint.raw(), msg => inject(start, len, 0)) };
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
        let (region, context) = (MemoryRegion::descriptor(region), FIRST_READ + index + 1);
        // SAFETY: the caller's promise.
        let code = unsafe {
            call!(self.endpoint.raw(), rma => read(to.cast(), to.len(), region, 0, address, key, context))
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
        self.events.network.library.check(code as i32, action).map(|()| true)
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
            // Our contexts start at 1, so that zero identifies an operation that we never posted.
            let index = op_context.wrapping_sub(1);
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
        let (queue, library) = (self.completions.raw(), self.events.network.library);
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

    pub(crate) fn descriptors(&self) -> Result<[BorrowedFd<'_>; 2]> {
        Ok([self.completions.descriptor(self.events.network.library)?, self.events.descriptor()?])
    }

    pub(crate) fn may_sleep(&mut self) -> bool {
        // Checking the event queue can add completions, so the completion queue is checked last.
        self.events.may_sleep() && self.events.network.may_sleep_on(&self.completions)
    }

    /// Tells the peer that the connection has ended. If the provider's `fi_shutdown` is not safe to
    /// call, closing the endpoint does that instead.
    pub(crate) fn shut_down(&mut self) {
        if self.events.network.may_shut_down {
            // SAFETY: it is open.
            unsafe { call!(self.endpoint.raw(), cm => shutdown(0)) };
        }
    }

    /// Returns whether the provider has released all memory. If not, the rest is leaked.
    pub(crate) fn close(self, regions: impl Iterator<Item = MemoryRegion>) -> bool {
        let Self { endpoint, completions, domain, events, buffers, bounces, .. } = self;
        let is_stopped = endpoint.close();
        let failures = regions
            .chain(self.buffer_region)
            .chain(self.bounce_region)
            .map(MemoryRegion::close)
            .filter(|is_closed| !is_closed)
            .count();
        let is_closed = is_stopped & (failures == 0) & completions.close() & domain.close();
        if !is_closed {
            mem::forget((events, buffers, bounces));
        }
        is_closed
    }
}

pub(crate) const CLOSED: Error =
    Error::new(ErrorKind::Unavailable, "the peer closed the connection");
