//! Steps of streams in both directions, straight on a queue, and the device's windows.
#![allow(unsafe_code)]

use wd_core::{
    Buffer, Operation, Outcome, Request,
    comp::{Compression, Format, Setup, Task},
    driver::{Call, Capabilities, Done, Job, Queue, QueueDevice, StreamState},
};
use wd_driver_hisi::Direct;
use zlib_rs::{Inflate, InflateFlush, Status};

use crate::rig::{FORMATS, Rig, assert_holds, noise, sample};

struct Stream {
    queue: Box<dyn Queue<Compression>>,
    setup: Setup,
    state: StreamState,
    output: Vec<u8>,
}

impl Stream {
    fn new(rig: &Rig, setup: Setup, task: Task) -> Self {
        let queue = rig.device.open(Compression::lane(task)).unwrap();
        Self { queue, setup, state: StreamState::default(), output: Vec::new() }
    }

    fn step(&mut self, task: Task, src: &[u8], room: usize) -> Outcome<Compression> {
        let (mut dst, mut done) = (vec![0; room], [Done::default()]);
        let mut call = Call::new(&self.setup, task, src, &mut dst);
        call.stream = Some(&mut self.state);
        // SAFETY: it is the only job, and its memory is left alone until it is reaped.
        unsafe { self.queue.submit(&[Job::new(0, call)]) }.unwrap();
        while self.queue.reap(&mut done).unwrap() == 0 {
            std::thread::yield_now();
        }
        let outcome = done[0].result.clone().unwrap();
        self.output.extend_from_slice(&dst[..outcome.produced]);
        outcome
    }

    fn flush(&mut self, task: Task, mut src: &[u8], room: usize) {
        loop {
            let outcome = self.step(task, src, room);
            src = &src[outcome.consumed..];
            if outcome.detail.ended {
                return assert!(src.is_empty());
            }
        }
    }
}

/// A decoder that is given little room at a time has only its window to copy from.
fn decodes_within(window_bits: u8, has_header: bool, mut packed: &[u8], plain: &[u8]) -> bool {
    let (mut zlib, mut output) = (Inflate::new(has_header, window_bits), Vec::new());
    loop {
        let (before, mut room) = (zlib.total_in(), [0; 64]);
        let status = zlib.decompress(packed, &mut room, InflateFlush::NoFlush);
        packed = &packed[(zlib.total_in() - before) as usize..];
        output.extend_from_slice(&room[..zlib.total_out() as usize - output.len()]);
        if status != Ok(Status::Ok) {
            return status == Ok(Status::StreamEnd) && output == plain;
        }
    }
}

#[test]
fn steps_of_any_length_and_room_make_one_stream() {
    let mut random = fastrand::Rng::with_seed(16);
    for (api, format) in [2, 3].into_iter().flat_map(|api| FORMATS.map(|format| (api, format))) {
        let (rig, plain) = (Rig::api(api), sample(60_000));
        let (mut stream, mut rest) =
            (Stream::new(&rig, Setup::new(format), Task::Encode), &plain[..]);
        while !rest.is_empty() {
            let longest = [7, 5000][random.usize(..2)];
            let piece = rest.split_off(..random.usize(..=longest).min(rest.len())).unwrap();
            let task = if random.u8(..10) == 0 { Task::FullFlush } else { Task::SyncFlush };
            stream.flush(task, piece, [210, 1000, 9000][random.usize(..3)]);
            assert!(stream.output.ends_with(&[0, 0, 0xff, 0xff]));
        }
        stream.flush(Task::Finish, &[], 210);
        assert_holds(Format::Deflate, &stream.output, &plain);
    }
}

#[test]
fn a_stream_keeps_its_history_until_a_full_flush_whatever_the_lengths() {
    for len in 4096..4100 {
        let (rig, piece) = (Rig::api(3), noise(len));
        let mut stream = Stream::new(&rig, Setup::new(Format::Zlib), Task::Encode);
        let tasks = [Task::Encode, Task::SyncFlush, Task::FullFlush, Task::SyncFlush, Task::Finish];
        let is_short = tasks.map(|task| stream.step(task, &piece, 9000).produced < len / 10);
        assert_eq!(is_short, [false, true, true, false, true], "{len}");
        assert_holds(Format::Deflate, &stream.output, &piece.repeat(5));
    }
}

#[test]
fn the_device_keeps_to_the_window_that_it_is_given() {
    let (rig, plain) = (Rig::api(3), noise(3000).repeat(2));
    let plain = [&plain[..], &noise(20_000), &plain, &sample(9001)].concat();
    for (bits, format) in
        (12..=15).flat_map(|bits| [Format::Deflate, Format::Zlib].map(|it| (bits, it)))
    {
        let mut setup = Setup::new(format);
        setup.window_bits = Some(bits);
        let mut request = Request::compress(&plain[..], Buffer::with_capacity(50_000));
        Direct::open(&rig.device, setup.clone(), Task::Compress)
            .unwrap()
            .run(&mut request)
            .unwrap();
        assert!(decodes_within(bits, format == Format::Zlib, &request.dst, &plain), "{bits}");
        // Only the largest window reaches over the noise in the middle.
        let is_short = request.dst.len() < 25_500;
        assert_eq!(is_short, bits == 15, "{bits}: {}", request.dst.len());

        assert_eq!(Rig::api(2).device.accepts(&setup, Task::Compress).is_some(), bits == 15);
        setup.window_bits = Some(11);
        assert!(rig.device.accepts(&setup, Task::Compress).is_none());
    }
}

#[test]
fn raw_deflate_may_be_cut_anywhere_near_a_block_boundary() {
    let (rig, plain) = (Rig::api(3), sample(4000));
    let mut packer = Stream::new(&rig, Setup::new(Format::Deflate), Task::Encode);
    packer.flush(Task::SyncFlush, &plain[..2000], 9000);
    let boundary = packer.output.len();
    packer.flush(Task::SyncFlush, &plain[2000..], 9000);
    // An empty final block, and one with the literal `a`.
    for (end, added) in [(&[3, 0][..], &b""[..]), (&[0x4b, 4, 0], b"a")] {
        let packed = [&packer.output, end].concat();
        for cut in (boundary..boundary + 6).chain(packed.len() - 4..packed.len()) {
            let mut stream = Stream::new(&rig, Setup::new(Format::Deflate), Task::Decode);
            let first = stream.step(Task::Decode, &packed[..cut], 9000);
            assert_eq!((first.consumed, first.detail.ended), (cut, false));
            assert!(stream.step(Task::Decode, &packed[cut..], 9000).detail.ended, "{cut}");
            assert!(stream.output == [&plain, added].concat());
        }
    }
}
