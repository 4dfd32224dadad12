//! The least driver that can use a queue. It checks nothing, so it can also misbehave.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::AsFd,
    sync::atomic::{AtomicU16, Ordering},
    thread,
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, poll};
use wd_core::uacce::{Description, MappedQueue, QueueFile, System};
use wd_driver_sim::{Model, Sim};

pub type Sqe = [u32; 32];

pub const COMPRESS: u8 = 0;
pub const DECOMPRESS: u8 = 1;
pub const DEFLATE: u32 = 1;
pub const ZLIB: u32 = 2;
pub const GZIP: u32 = 3;
pub const FINISH: u32 = 1 << 25;
pub const STATEFUL: u32 = 1 << 26;
pub const NEW: u32 = 1 << 27;
pub const SET_QP_CTX: u32 = 0xc004_480a;
pub const SET_QP_INFO: u32 = 0xc010_480b;
/// A service time that keeps requests in flight for the whole test.
pub const NEVER: Duration = Duration::from_secs(3600);

pub fn machine(model: Model) -> Sim {
    Sim::builder().device(model).build().unwrap()
}

pub fn listed(sim: &Sim) -> Description {
    sim.devices().remove(0).unwrap()
}

pub fn errno<T>(result: io::Result<T>) -> Option<i32> {
    result.err().and_then(|error| error.raw_os_error())
}

pub fn ioctl(file: &mut dyn QueueFile, command: u32, argument: &mut [u8]) -> io::Result<()> {
    // SAFETY: the model checks the argument's size.
    unsafe { file.ioctl(command, argument) }
}

pub fn text(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let words =
        std::iter::repeat_with(|| ["ring ", "queue ", "bell ", "phase "][random.usize(..4)]);
    words.flat_map(str::bytes).take(len).collect()
}

pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_micros(100));
    }
}

/// Memory to lend to the device. It is never freed, so no test can end too early for it.
#[derive(Clone, Copy)]
pub struct Lent(pub u64);

impl Lent {
    pub fn new(bytes: &[u8]) -> Self {
        let block = vec![0u8; bytes.len() + 64].leak();
        let start = block.as_ptr().align_offset(64);
        block[start..][..bytes.len()].copy_from_slice(bytes);
        Self(block[start..].as_mut_ptr() as u64)
    }

    pub fn zeroed(len: usize) -> Self {
        Self::new(&vec![0; len])
    }

    /// A scatter-gather list of one link.
    pub fn list(entries: &[(Lent, u32)], next: Option<Lent>) -> Self {
        let mut words = vec![0; 8];
        words[0] = next.map_or(0, |next| next.0);
        // A chain has at most two lists here.
        words[1] = 255 << u8::from(next.is_some()) | (entries.len() as u64) << 16 | 255 << 32;
        words.extend(entries.iter().flat_map(|&(memory, len)| [memory.0, 0, len.into(), 0]));
        Self::new(&words.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>())
    }

    pub fn at(sqe: &Sqe, word: usize) -> Self {
        Self(u64::from(sqe[word]) | u64::from(sqe[word + 1]) << 32)
    }

    pub fn put(self, sqe: &mut Sqe, word: usize) {
        (sqe[word], sqe[word + 1]) = (self.0 as u32, (self.0 >> 32) as u32);
    }

    pub fn read(self, len: u32) -> Vec<u8> {
        // SAFETY: tests read within what they lent, while the device is not writing it.
        unsafe { std::slice::from_raw_parts(self.0 as *const u8, len as usize) }.to_vec()
    }
}

/// A stateless v3 request.
pub fn request(kind: u32, input: &[u8], room: u32) -> Sqe {
    let mut sqe = [0; 32];
    (sqe[4], sqe[7], sqe[9], sqe[14]) = (input.len() as u32, 3 << 28, kind | 4 << 12, room);
    Lent::new(input).put(&mut sqe, 18);
    Lent::zeroed(room as usize).put(&mut sqe, 20);
    sqe
}

pub fn small() -> Sqe {
    request(GZIP, &text(100), 256)
}

/// A request that starts a stream, or follows the result `previous`.
pub fn piece(kind: u32, previous: Option<&Sqe>, input: &[u8], room: u32) -> Sqe {
    let mut sqe = request(kind, input, room);
    sqe[7] |= STATEFUL;
    match previous {
        Some(previous) => [15, 22, 23, 28, 29, 30, 31].iter().for_each(|&i| sqe[i] = previous[i]),
        None => {
            sqe[7] |= NEW;
            Lent::zeroed(64 << 10).put(&mut sqe, 22);
        }
    }
    sqe
}

pub fn output(result: &Sqe) -> Vec<u8> {
    Lent::at(result, 20).read(result[1])
}

pub struct Client {
    pub queue: MappedQueue,
    pub id: u64,
    /// The slot that the latest completion named.
    pub named: u16,
    depth: usize,
    sent: usize,
    reaped: usize,
}

impl Client {
    pub fn open(sim: &Sim, queue_type: u8) -> Self {
        let mut queue = MappedQueue::open(sim, &listed(sim)).unwrap();
        let (mut context, mut info) = ([0, 0, queue_type, 0], [0; 16]);
        // SAFETY: each argument has its command's size.
        unsafe {
            queue.ioctl(SET_QP_CTX, &mut context).unwrap();
            queue.ioctl(SET_QP_INFO, &mut info).unwrap();
        }
        queue.start().unwrap();
        let id = u16::from_le_bytes([context[0], context[1]]).into();
        let depth = u16::from_le_bytes([info[4], info[5]]).into();
        Self { queue, id, named: 0, depth, sent: 0, reaped: 0 }
    }

    fn at<T>(&mut self, offset: usize) -> *mut T {
        let memory = self.queue.dus().memory();
        assert!(offset + size_of::<T>() <= memory.len());
        memory.as_ptr().cast::<u8>().wrapping_add(offset).cast()
    }

    fn read<T>(&mut self, offset: usize) -> T {
        // SAFETY: `at` checks the range, and every caller's offset is aligned.
        unsafe { self.at::<T>(offset).read_volatile() }
    }

    pub fn write_slot(&mut self, slot: usize, sqe: Sqe) {
        // SAFETY: `at` checks the range.
        unsafe { self.at::<Sqe>(slot * 128).write_volatile(sqe) };
    }

    pub fn write_register(&mut self, offset: usize, value: u64) {
        // SAFETY: descriptors point only at `Lent` memory, or at none.
        unsafe { self.queue.mmio().write_register(offset, value) };
    }

    pub fn ring(&mut self, command: u64, index: usize, priority: u64) {
        self.write_register(
            0x1000,
            self.id | command << 12 | (index as u64) << 32 | priority << 48,
        );
    }

    pub fn submit(&mut self, batch: &[Sqe]) {
        for &sqe in batch {
            self.write_slot(self.sent % self.depth, sqe);
            self.sent += 1;
        }
        self.ring(0, self.sent % self.depth, 0);
    }

    pub fn try_reap(&mut self) -> Option<Sqe> {
        self.queue.dus().refresh().unwrap();
        let slot = self.reaped % self.depth;
        let entry = self.depth * 128 + slot * 16;
        // SAFETY: `at` checks the range, and the device stores the phase atomically.
        let phase = unsafe { AtomicU16::from_ptr(self.at(entry + 14)) }.load(Ordering::Acquire);
        if usize::from(phase) == self.reaped / self.depth % 2 {
            return None;
        }
        self.named = self.read(entry + 8);
        assert_eq!(u64::from(self.read::<u16>(entry + 10)), self.id);
        let result = self.read(slot * 128);
        self.reaped += 1;
        self.ring(1, self.reaped % self.depth, 0);
        Some(result)
    }

    pub fn reap(&mut self) -> Sqe {
        let mut result = None;
        eventually(|| {
            result = self.try_reap();
            result.is_some()
        });
        result.unwrap()
    }

    pub fn call(&mut self, sqe: Sqe) -> Sqe {
        self.submit(&[sqe]);
        self.reap()
    }

    pub fn rearm(&mut self) {
        self.ring(1, self.reaped % self.depth, 1);
    }

    pub fn readable_within(&self, milliseconds: u16) -> bool {
        poll(&mut [PollFd::new(self.queue.as_fd(), PollFlags::POLLIN)], milliseconds).unwrap() == 1
    }

    /// The receive flag and the send flag.
    pub fn stop_flags(&mut self) -> [u32; 2] {
        let end = self.queue.dus().memory().len();
        self.read(end - 8)
    }
}

/// One model for each thing that can drive a queue: the thread, the doorbell and the clock.
pub fn every_mode() -> [Model; 3] {
    let null = Model::new().null(true);
    [Model::new(), null.clone(), null.service(Duration::from_micros(50), 0)]
}
