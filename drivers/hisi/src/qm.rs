//! The queue manager: a ring of 128-byte descriptors, a ring of completions and a doorbell. It is
//! the same for every engine behind it.
#![allow(unsafe_code)]

use std::{
    marker::PhantomData,
    os::fd::{AsFd, BorrowedFd},
    ptr::NonNull,
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use wd_core::{
    Error, ErrorKind, Result,
    uacce::{Description, MappedQueue, System, barrier},
};

/// A descriptor, as little-endian double words.
pub(crate) type Descriptor = [u64; 16];

const DESCRIPTOR_SIZE: usize = size_of::<Descriptor>();
const COMPLETION_SIZE: usize = 16;
const DOORBELL: usize = 0x1000;
const SET_QUEUE_CONTEXT: u32 = 0xc004_480a;
const GET_QUEUE_INFO: u32 = 0xc010_480b;
/// The depth on kernels that cannot be asked.
const ASSUMED_DEPTH: usize = 1024;
/// A higher limit would only make [`QueuePair::advance_kernel_cursor`] run more often.
const MAX_OUTSTANDING: usize = 512;

const COMPLETION_DOORBELL: u64 = 1 << 12;
const WANT_INTERRUPT: u64 = 1 << 48;

pub(crate) const UDMA_QUEUE_TYPE: u16 = 2;
const NO_UDMA_QUEUES: &str = "the kernel rejects queue type 2, which UDMA needs, as Linux 6.12 \
    does; boot a kernel whose hisi_zip driver takes that type, or copy on the CPU";
pub(crate) const RESET: Error = device_error("the device was reset");
pub(crate) const WRONG_TAG: Error = device_error("the device answered with a wrong tag");
pub(crate) const WRONG_LENGTH: Error = device_error("the device reported impossible lengths");

pub(crate) struct QueuePair {
    queue: MappedQueue,
    descriptors: NonNull<Descriptor>,
    /// The second double word of the first completion; they are 16 bytes apart.
    completions: NonNull<u64>,
    /// The low half is the receive flag, the high half the send flag.
    stop_flags: NonNull<u64>,
    id: u64,
    depth: usize,
    completion_depth: usize,
    /// The next slot to fill.
    tail: usize,
    /// The slot that completes next.
    head: usize,
    completion_head: usize,
    phase: u64,
    outstanding: usize,
    /// Descriptors that the kernel's own completion cursor may not have passed.
    kernel_lag: usize,
    armed: bool,
}

// SAFETY: the pointers lead into the queue's own mapping, which may move between threads.
unsafe impl Send for QueuePair {}

impl QueuePair {
    pub(crate) fn open(system: &dyn System, device: &Description, queue_type: u16) -> Result<Self> {
        let failed = |action: &'static str| {
            move |error| {
                Error::from_io(ErrorKind::Unavailable, format!("{}: {action}", device.name), error)
            }
        };
        let mut queue = MappedQueue::open(system, device)?;
        let (mut context, mut info) = ((u32::from(queue_type) << 16).to_le_bytes(), [0; 16]);
        // SAFETY: the argument is a 16-bit id to fill in and a 16-bit type.
        unsafe { queue.ioctl(SET_QUEUE_CONTEXT, &mut context) }.map_err(|error| {
            if queue_type == UDMA_QUEUE_TYPE && error.kind() == std::io::ErrorKind::InvalidInput {
                return crate::listing::unusable_device(device, NO_UDMA_QUEUES);
            }
            failed("cannot set the queue's type")(error)
        })?;
        let read_u16 =
            |bytes: &[u8], at: usize| usize::from(u16::from_le_bytes([bytes[at], bytes[at + 1]]));
        // SAFETY: the argument has the 16 bytes that the kernel fills in.
        let (size, depth, completion_depth) =
            match unsafe { queue.ioctl(GET_QUEUE_INFO, &mut info) } {
                Ok(()) => (read_u16(&info, 0), read_u16(&info, 4), read_u16(&info, 6)),
                Err(_) => (DESCRIPTOR_SIZE, ASSUMED_DEPTH, ASSUMED_DEPTH),
            };
        let (rings, id) = (queue.dus().memory(), read_u16(&context, 0));
        let needed = depth * DESCRIPTOR_SIZE + completion_depth * COMPLETION_SIZE + 8;
        if size != DESCRIPTOR_SIZE
            || depth.min(completion_depth) < 2
            || id >= 1024
            || needed > rings.len()
            || !rings.len().is_multiple_of(8)
            || queue.mmio().memory().len() < DOORBELL + 8
        {
            let message = format!("{}: its queue's sizes do not fit its regions", device.name);
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        queue.start().map_err(failed("cannot start the queue"))?;
        // SAFETY: both offsets were just checked against the mapping.
        let at = |offset: usize| unsafe { rings.cast::<u64>().byte_add(offset) };
        Ok(Self {
            descriptors: rings.cast(),
            completions: at(depth * DESCRIPTOR_SIZE + 8),
            stop_flags: at(rings.len() - 8),
            queue,
            id: id as u64,
            depth,
            completion_depth,
            tail: 0,
            head: 0,
            completion_head: 0,
            phase: 1,
            outstanding: 0,
            kernel_lag: 0,
            armed: false,
        })
    }

    /// How many descriptors may be outstanding.
    pub(crate) fn capacity(&self) -> usize {
        (self.depth.min(self.completion_depth) - 1).min(MAX_OUTSTANDING)
    }

    /// Writes a descriptor into the next slot. There must be room.
    #[inline(always)]
    pub(crate) fn push(&mut self, descriptor: &Descriptor) {
        debug_assert!(self.outstanding < self.capacity());
        // SAFETY: `tail` is below the depth.
        let slot = unsafe { self.descriptors.add(self.tail) }.cast::<u64>();
        for (index, word) in descriptor.iter().enumerate() {
            // SAFETY: the word lies within the slot.
            unsafe { slot.add(index).write_volatile(word.to_le()) };
        }
        self.tail = if self.tail + 1 == self.depth { 0 } else { self.tail + 1 };
        self.outstanding += 1;
        self.kernel_lag += 1;
    }

    /// Rings the doorbell for all descriptors pushed so far.
    ///
    /// # Safety
    /// The memory that those descriptors name must be the device's until they complete.
    #[inline]
    pub(crate) unsafe fn start_pushed(&mut self) -> Result<()> {
        if self.kernel_lag >= self.completion_depth {
            self.advance_kernel_cursor();
        }
        self.check_running()?;
        // SAFETY: our caller's promise.
        unsafe { self.queue.mmio().write_register(DOORBELL, self.id | (self.tail as u64) << 32) };
        Ok(())
    }

    /// The kernel keeps its own cursor into the completion ring, and only `poll` advances it. If
    /// the ring wrapped past that cursor, a later `poll` would miss completions and keep sleeping.
    #[cold]
    #[inline(never)]
    fn advance_kernel_cursor(&mut self) {
        // When the queue is armed, the waiting thread calls `poll` itself, and a call here could
        // consume its wake-up.
        if self.armed {
            return;
        }
        // Only the side effect on the kernel's cursor is needed.
        let _ = poll(&mut [PollFd::new(self.queue.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO);
        self.kernel_lag = self.outstanding;
    }

    /// Call before touching the rings. It fails after a removal, and in a forked child.
    #[inline]
    pub(crate) fn refresh(&mut self) -> Result<()> {
        self.queue
            .dus()
            .refresh()
            .map_err(|_| device_error("the device was removed, or belongs to the parent process"))
    }

    /// The oldest descriptor, if it has completed.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Result<Option<Completed<'_>>> {
        // SAFETY: `completion_head` is below the depth of that ring.
        let entry = unsafe { self.completions.add(2 * self.completion_head) };
        // SAFETY: the entry lies within the mapping.
        let read = || u64::from_le(unsafe { entry.read_volatile() });
        if (read() >> 48) & 1 != self.phase {
            return Ok(None);
        }
        barrier::read();
        // The kernel asks for completion in order.
        if usize::from(read() as u16) != self.head || self.outstanding == 0 {
            return Err(device_error("the device completed a slot that was not due"));
        }
        // SAFETY: `head` is below the depth.
        let completed = Completed(unsafe { self.descriptors.add(self.head) }.cast(), PhantomData);
        self.head = if self.head + 1 == self.depth { 0 } else { self.head + 1 };
        self.completion_head += 1;
        if self.completion_head == self.completion_depth {
            (self.completion_head, self.phase) = (0, self.phase ^ 1);
        }
        self.outstanding -= 1;
        Ok(Some(completed))
    }

    /// Hands the popped completions back to the device. Fails if they cannot be trusted.
    #[inline]
    pub(crate) fn acknowledge(&mut self) -> Result<()> {
        self.check_running()?;
        self.armed = false;
        self.ring_completion_doorbell(0);
        Ok(())
    }

    /// Asks for an interrupt at the next completion.
    pub(crate) fn arm(&mut self) -> BorrowedFd<'_> {
        if self.refresh().is_ok() && self.check_running().is_ok() {
            self.armed = true;
            self.ring_completion_doorbell(WANT_INTERRUPT);
        }
        self.queue.as_fd()
    }

    #[inline]
    fn ring_completion_doorbell(&mut self, priority: u64) {
        let value = self.id | COMPLETION_DOORBELL | (self.completion_head as u64) << 32 | priority;
        // SAFETY: this doorbell starts no work.
        unsafe { self.queue.mmio().write_register(DOORBELL, value) };
    }

    #[inline]
    fn stop_flags(&self) -> u64 {
        // SAFETY: the flags lie within the mapping.
        u64::from_le(unsafe { self.stop_flags.read_volatile() })
    }

    #[inline]
    pub(crate) fn check_running(&self) -> Result<()> {
        if self.stop_flags() == 0 { Ok(()) } else { Err(RESET) }
    }

    /// Stops the queue. That does not show that the device has dropped its work, and neither do the
    /// stop flags: Linux raises them before the reset, and even if it could not drain the queue.
    pub(crate) fn stop(&mut self) {
        // This fails on a removed device, and there is nothing more to do then.
        let _ = self.queue.stop();
    }
}

/// A completed descriptor, still in its slot.
pub(crate) struct Completed<'a>(NonNull<u64>, PhantomData<&'a mut QueuePair>);

impl Completed<'_> {
    #[inline(always)]
    pub(crate) fn double_word(&self, index: usize) -> u64 {
        assert!(index < 16);
        // SAFETY: it lies within the slot, which the borrowed queue keeps mapped.
        u64::from_le(unsafe { self.0.add(index).read_volatile() })
    }
}

pub(crate) const fn device_error(cause: &'static str) -> Error {
    Error::new(ErrorKind::Unavailable, cause)
}
