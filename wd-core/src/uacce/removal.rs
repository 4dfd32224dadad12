//! Surviving the removal of a device.
//!
//! The kernel empties a removed device's mappings, and the next touch raises SIGBUS. The handler
//! here puts zeroed memory in their place and marks them as lost. It takes no lock and allocates
//! nothing: it walks a list of slots that are reused but never freed.
#![allow(unsafe_code)]

use std::{
    ffi::{c_int, c_void},
    iter, mem,
    ptr::{self, NonNull},
    sync::{
        Once, OnceLock,
        atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst, compiler_fence},
    },
};

use nix::errno::Errno;

use crate::ForkCheck;

static SLOTS: AtomicPtr<GuardSlot> = AtomicPtr::new(ptr::null_mut());
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

#[derive(Default)]
struct GuardSlot {
    next: AtomicPtr<GuardSlot>,
    taken: AtomicBool,
    /// Odd while the fields below describe a mapping. It changes before they do.
    version: AtomicUsize,
    start: AtomicPtr<u8>,
    len: AtomicUsize,
    /// The `ForkCheck` of the process that made the mapping. A child inherits no uacce mapping.
    fork: AtomicUsize,
    lost: AtomicBool,
}

fn slots() -> impl Iterator<Item = &'static GuardSlot> {
    // SAFETY: a link is null or points to a leaked slot.
    let follow = |link: &AtomicPtr<GuardSlot>| unsafe { link.load(SeqCst).as_ref() };
    iter::successors(follow(&SLOTS), move |slot| follow(&slot.next))
}

impl GuardSlot {
    fn take() -> &'static Self {
        if let Some(slot) = slots().find(|slot| !slot.taken.swap(true, SeqCst)) {
            return slot;
        }
        let slot: &Self = Box::leak(Box::new(Self { taken: true.into(), ..Self::default() }));
        let mut head = SLOTS.load(SeqCst);
        loop {
            slot.next.store(head, SeqCst);
            match SLOTS.compare_exchange(head, ptr::from_ref(slot).cast_mut(), SeqCst, SeqCst) {
                Ok(_) => return slot,
                Err(newer) => head = newer,
            }
        }
    }

    #[inline]
    fn is_inherited(&self) -> bool {
        ForkCheck(self.fork.load(SeqCst)).is_forked_child()
    }

    /// Replaces the slot's mapping if `address` lies in it.
    fn replace_with_zeros(&self, address: usize) -> bool {
        let version = self.version.load(SeqCst);
        let (start, len) = (self.start.load(SeqCst), self.len.load(SeqCst));
        let hit = version % 2 == 1
            && address.wrapping_sub(start.addr()) < len
            && !self.is_inherited()
            && self.version.load(SeqCst) == version;
        if !hit {
            return false;
        }
        // Set `lost` first, so that a thread that reads the zeros also sees the flag.
        self.lost.store(true, SeqCst);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the caller of `SigbusGuard::new` allowed the range to be replaced, and its owner
        // cannot unmap it during an access. mmap is a bare system call, which a signal handler may
        // make.
        unsafe { libc::mmap(start.cast(), len, access, flags, -1, 0) != libc::MAP_FAILED }
    }
}

/// Keeps a SIGBUS in one mapping from killing the process, until it is dropped.
pub(super) struct SigbusGuard(&'static GuardSlot);

impl SigbusGuard {
    /// # Safety
    /// `memory` must be a whole mapping that outlives the guard and may turn to zeros at any time.
    pub(super) unsafe fn new(memory: NonNull<[u8]>) -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(install);
        let slot = GuardSlot::take();
        slot.start.store(memory.as_ptr().cast(), SeqCst);
        slot.len.store(memory.len(), SeqCst);
        slot.fork.store(ForkCheck::new().0, SeqCst);
        slot.lost.store(false, SeqCst);
        slot.version.fetch_add(1, SeqCst);
        Self(slot)
    }

    /// Whether the device's memory is gone: it was removed, or this is a forked child.
    #[inline]
    pub(super) fn is_lost(&self) -> bool {
        // An earlier access on this thread may have run the handler.
        compiler_fence(SeqCst);
        self.0.lost.load(SeqCst) || self.0.is_inherited()
    }

    pub(super) fn is_of_this_process(&self) -> bool {
        !self.0.is_inherited()
    }
}

impl Drop for SigbusGuard {
    fn drop(&mut self) {
        self.0.version.fetch_add(1, SeqCst);
        self.0.taken.store(false, SeqCst);
    }
}

fn install() {
    // SAFETY: zeros are a valid sigaction, and the handler is async-signal-safe. sigaction fails
    // only for a bad signal or pointer.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGBUS, ptr::null(), &mut action);
        PREVIOUS_ACTION.get_or_init(|| action);
        // The mask stays, since the previous handler will run under it.
        action.sa_sigaction = on_sigbus as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    }
}

extern "C" fn on_sigbus(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let errno = Errno::last_raw();
    // SAFETY: the kernel passes a valid `info`. Its address counts only for the codes below.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    let is_handled = matches!(code, libc::BUS_ADRERR | libc::BUS_OBJERR)
        && slots().any(|slot| slot.replace_with_zeros(address));
    Errno::set_raw(errno);
    if is_handled {
        return;
    }

    type Plain = extern "C" fn(c_int);
    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    let (handler, flags) = PREVIOUS_ACTION
        .get()
        .map_or((libc::SIG_DFL, 0), |action| (action.sa_sigaction, action.sa_flags));
    // SAFETY: signal and raise are async-signal-safe, and the flags give the handler's type.
    unsafe {
        match handler {
            // A signal that a process sent can be ignored; a fault cannot.
            libc::SIG_IGN if code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            _ => {
                if flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                if flags & libc::SA_SIGINFO != 0 {
                    mem::transmute::<usize, WithInfo>(handler)(signal, info, context);
                } else {
                    mem::transmute::<usize, Plain>(handler)(signal);
                }
            }
        }
    }
}
