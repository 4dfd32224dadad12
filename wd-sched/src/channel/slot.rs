//! One place in a channel's fixed table of requests.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use wd_core::{Error, Operation, Outcome, Request, Result};

use super::{Completion, Custody};

/// A slot is filled from [`fill`](Self::fill) to [`empty`](Self::empty). It does not record which
/// it is, because the list that it is on says so; its unsafe methods rely on that.
pub(super) struct Slot<O: Operation> {
    request: MaybeUninit<Request<O>>,
    /// Written when the slot turns ready.
    result: MaybeUninit<Result<Outcome<O>>>,
    /// Where it runs or last ran: [`NOWHERE`], or an entry of its table's.
    pub(super) origin: *const Origin,
    pub(super) history: History,
}

/// What sets a request apart from a plain one on its first try. It is reset in one store.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub(super) struct History {
    /// Its index in the agenda.
    pub(super) entry: u32,
    /// How often it has been run in vain.
    pub(super) attempts: u8,
    pub(super) custody: Custody,
}

pub(super) const NO_ENTRY: u32 = u32::MAX;
const CLEAN: History = History { entry: NO_ENTRY, attempts: 0, custody: Custody::Returned };

/// A port as a slot knows it.
pub(super) struct Origin {
    pub(super) port: usize,
    pub(super) driver: &'static str,
    pub(super) context: Option<usize>,
}

/// The origin of a request that ran nowhere.
pub(super) const NOWHERE: &Origin = &Origin { port: usize::MAX, driver: "none", context: None };

// SAFETY: the origin is only read, and the rest is `Send`.
unsafe impl<O: Operation> Send for Slot<O> {}

impl<O: Operation> Slot<O> {
    pub(super) fn new() -> Self {
        Self {
            request: MaybeUninit::uninit(),
            result: MaybeUninit::uninit(),
            origin: NOWHERE,
            history: CLEAN,
        }
    }

    #[inline(always)]
    pub(super) fn fill(&mut self, request: Request<O>) {
        self.request.write(request);
        self.history = CLEAN;
    }

    /// # Safety
    /// `request` is valid, and counts as moved afterwards.
    #[inline(always)]
    pub(super) unsafe fn fill_from(&mut self, request: *const Request<O>) {
        // SAFETY: our caller's promise.
        unsafe { self.request.as_mut_ptr().copy_from_nonoverlapping(request, 1) };
        self.history = CLEAN;
    }

    /// # Safety
    /// The slot is filled.
    #[inline(always)]
    pub(super) unsafe fn request(&self) -> &Request<O> {
        // SAFETY: our caller's promise.
        unsafe { self.request.assume_init_ref() }
    }

    /// # Safety
    /// The slot is filled.
    #[inline(always)]
    pub(super) unsafe fn request_mut(&mut self) -> &mut Request<O> {
        // SAFETY: our caller's promise.
        unsafe { self.request.assume_init_mut() }
    }

    /// # Safety
    /// The slot's table is alive.
    #[inline(always)]
    pub(super) unsafe fn origin(&self) -> &Origin {
        // SAFETY: our caller's promise.
        unsafe { &*self.origin }
    }

    /// Makes the slot ready.
    ///
    /// # Safety
    /// The slot is filled.
    #[inline(always)]
    pub(super) unsafe fn finish(&mut self, result: Result<Outcome<O>, Error>) {
        let produced = result.as_ref().map_or(0, |outcome| outcome.produced);
        self.result.write(result);
        // SAFETY: our caller's promise.
        unsafe { self.request_mut() }.dst.set_len(produced);
    }

    /// [`finish`](Self::finish) for an outcome that has been checked against the destination.
    ///
    /// # Safety
    /// The slot is filled, and the outcome fits.
    #[inline(always)]
    pub(super) unsafe fn succeed(&mut self, outcome: Outcome<O>) {
        // SAFETY: our caller's promises.
        unsafe { self.request_mut().dst.set_len_unchecked(outcome.produced) };
        self.result.write(Ok(outcome));
    }

    /// # Safety
    /// The slot is filled. Afterwards it is empty.
    pub(super) unsafe fn discard_request(&mut self) {
        // SAFETY: our caller's promise.
        unsafe { self.request.assume_init_drop() };
    }

    /// Leaves the buffers to a device that may still use them, and carries on with copies.
    ///
    /// # Safety
    /// The slot is filled.
    pub(super) unsafe fn surrender_buffers(&mut self) {
        // SAFETY: our caller's promise.
        let Request { src, dst, .. } = unsafe { self.request_mut() };
        dst.set_len(0);
        src.surrender();
        dst.surrender();
        self.history.custody = Custody::Replaced;
    }

    /// # Safety
    /// The slot is ready, and its table alive.
    #[inline(always)]
    pub(super) unsafe fn empty(&mut self) -> Completion<O> {
        // SAFETY: a ready slot holds a request and a result, and now counts as holding neither.
        let (&Origin { driver, context, .. }, Request { src, dst, tag, .. }, result) = unsafe {
            (self.origin(), self.request.assume_init_read(), self.result.assume_init_read())
        };
        Completion { tag, result, src, dst, custody: self.history.custody, driver, context }
    }
}
