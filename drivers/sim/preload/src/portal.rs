//! Serving ENQCMD and MOVDIR64B from the signal that they raise: SIGILL on a CPU without them, and
//! otherwise SIGSEGV.
//!
//! Only their forms with the portal in RAX and the descriptor at RDX are decoded. wd, QPL, DML and
//! Intel's tests all use those.

use std::{
    collections::BTreeMap,
    ffi::{c_int, c_void},
    mem, ptr,
    sync::{Mutex, OnceLock},
};

use wd_core::idxd::Descriptor;

use crate::queues::Queue;

pub(crate) const LEN: usize = 4096;
const ENQCMD: [u8; 5] = [0xf2, 0x0f, 0x38, 0xf8, 0x02];
const MOVDIR64B: [u8; 5] = [0x66, 0x0f, 0x38, 0xf8, 0x02];
const ZERO_FLAG: i64 = 0x40;
const SIGNALS: [c_int; 2] = [libc::SIGILL, libc::SIGSEGV];

static PORTALS: Mutex<BTreeMap<usize, Queue>> = Mutex::new(BTreeMap::new());
static PREVIOUS_ACTIONS: OnceLock<[libc::sigaction; 2]> = OnceLock::new();

pub(crate) fn add(page: usize, queue: Queue) {
    PREVIOUS_ACTIONS.get_or_init(|| {
        // SAFETY: zeros are a valid sigaction, and the handler has the type that the flag says.
        SIGNALS.map(|signal| unsafe {
            let (mut action, mut previous): (libc::sigaction, _) = mem::zeroed();
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO;
            libc::sigaction(signal, &action, &mut previous);
            previous
        })
    });
    PORTALS.lock().unwrap().insert(page, queue);
}

pub(crate) fn remove(page: usize) {
    if PREVIOUS_ACTIONS.get().is_some() {
        // Closing drains the queue, which must not hold up the others.
        let queue = PORTALS.lock().unwrap().remove(&page);
        drop(queue);
    }
}

/// The instruction itself raises the signal, so the thread holds none of the locks that this takes.
extern "C" fn on_signal(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the thread's registers.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let [portal, descriptor, instruction] =
        [libc::REG_RAX, libc::REG_RDX, libc::REG_RIP].map(|it| registers[it as usize] as usize);
    let queue = PORTALS.lock().unwrap().get(&(portal & !(LEN - 1))).cloned();
    // SAFETY: the thread was about to run the instruction, and that to read the descriptor. The program
    // answers for the memory which that names.
    unsafe {
        let read_descriptor =
            || ptr::with_exposed_provenance::<Descriptor>(descriptor).read_unaligned();
        let bytes = || ptr::with_exposed_provenance::<[u8; 5]>(instruction).read();
        match queue.filter(|_| portal.is_multiple_of(64)).map(|queue| (queue, bytes())) {
            Some((queue, ENQCMD)) => {
                let is_taken = queue.lock().unwrap().enqcmd(&read_descriptor());
                let flags = &mut registers[libc::REG_EFL as usize];
                *flags = if is_taken { *flags & !ZERO_FLAG } else { *flags | ZERO_FLAG };
            }
            Some((queue, MOVDIR64B)) => queue.lock().unwrap().movdir64b(&read_descriptor()),
            // The instruction runs again, and meets what the program had before.
            _ => {
                let previous = &PREVIOUS_ACTIONS.wait()[usize::from(signal == SIGNALS[1])];
                libc::sigaction(signal, previous, ptr::null_mut());
                return;
            }
        }
    }
    registers[libc::REG_RIP as usize] += ENQCMD.len() as i64;
}
