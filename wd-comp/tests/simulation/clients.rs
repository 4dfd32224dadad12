//! The ways in which a program uses the engine.

use std::{
    os::fd::AsFd,
    pin::pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use fastrand::Rng;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use wd_comp::{Codec, Engine, ErrorKind, Full, Handle, Request, Submitter, Terms};

use crate::{
    request_log::{RequestLog, TEXT, reference},
    testbed::{PRIORITIES, SimTestbed, pick},
};

struct Client<'a> {
    codec: Codec,
    may_use_cpu: bool,
    request_log: &'a Arc<RequestLog>,
    rng: &'a mut Rng,
    /// The tags that must have completed when the scenario ends.
    expected_tags: Vec<u64>,
    /// The tags for which `cancel` returned true.
    cancelled: Vec<u64>,
}

/// Runs one scenario, picked at random.
pub fn run_scenario(testbed: &SimTestbed, engine: Engine, rng: &mut Rng) {
    let ((codec, may_use_cpu), request_log) = (testbed.codec(engine, rng), &testbed.request_log);
    let mut client =
        Client { codec, may_use_cpu, request_log, rng, expected_tags: vec![], cancelled: vec![] };
    match client.rng.u8(..25) {
        0..5 => client.call(),
        5..10 => client.poll_between_submits(),
        10..15 => client.poll_on_another_thread(),
        15..19 => client.poll_in_background(),
        19..24 => client.await_futures(),
        _ => client.stream(),
    }
    for tag in client.expected_tags {
        let result_kind =
            request_log.result_kind(tag).unwrap_or_else(|| panic!("request {tag} was lost"));
        assert_eq!(result_kind == Err(ErrorKind::Cancelled), client.cancelled.contains(&tag));
    }
}

impl Client<'_> {
    fn request(&mut self) -> (Request, bool) {
        let (request, compresses) =
            self.request_log.record(&self.codec, self.may_use_cpu, self.rng);
        self.expected_tags.push(request.tag);
        (request, compresses)
    }

    fn terms(&mut self, tag: u64) -> Terms {
        let mut terms = Terms::new();
        if self.rng.bool() {
            terms = terms.priority(pick(self.rng, &PRIORITIES));
        }
        if self.rng.u8(..4) == 0 {
            self.request_log.update(tag, |record| record.has_deadline = true);
            terms = terms.timeout(Duration::from_micros(pick(self.rng, &[0, 200, 2000, 20_000])));
        }
        terms
    }

    fn cancel(&mut self, tag: u64, cancel: impl FnOnce() -> bool) {
        self.request_log.update(tag, |record| record.may_be_cancelled = true);
        self.cancelled.extend(cancel().then_some(tag));
    }

    fn call(&mut self) {
        for _ in 0..self.rng.usize(1..16) {
            let (mut request, compresses) = self.request();
            let Request { src, dst, .. } = &mut request;
            let written = match (self.rng.bool(), compresses) {
                (true, true) => self.codec.compress_into(src, dst.room_mut()),
                (true, false) => self.codec.decompress_into(src, dst.room_mut()),
                (false, _) => self.codec.run(&mut request),
            };
            let result = written.map(|len| request.dst.set_len(len));
            self.request_log.complete(request.tag, result, Some(request.src), request.dst);
        }
    }

    fn stream(&mut self) {
        let (plain, mut packed) = (&TEXT[..self.rng.usize(..TEXT.len())], Vec::new());
        match self.codec.compress_stream(plain, &mut packed) {
            Ok(_) => assert!(reference(self.codec.format()).decompress(&packed).unwrap() == plain),
            Err(error) => {
                assert!(!self.may_use_cpu && error.kind() == ErrorKind::Unavailable, "{error}")
            }
        }
        self.request_log.count("streams", 1);
    }

    /// Submits and cancels in every way, and calls `make_room` whenever the channel is full.
    fn feed(&mut self, submitter: &Submitter, mut make_room: impl FnMut()) {
        let (mut handles, ways) = (Vec::<(u64, Handle)>::new(), pick(self.rng, &[2, 6, 6]));
        for _ in 0..self.rng.usize(1..30) {
            let mut request = self.request().0;
            let tag = request.tag;
            match self.rng.u8(..ways) {
                0 => {
                    while let Err(Full(refused)) = submitter.submit(request) {
                        request = refused;
                        make_room();
                    }
                }
                1 => {
                    let mut batch = vec![request];
                    batch.extend((0..self.rng.usize(..8)).map(|_| self.request().0));
                    while submitter.submit_batch(&mut batch) == 0 || !batch.is_empty() {
                        make_room();
                    }
                }
                _ => {
                    let mut terms = self.terms(tag);
                    if let Some(&(earlier, handle)) = handles.iter().nth_back(self.rng.usize(..3))
                        && self.rng.bool()
                    {
                        self.request_log.update(tag, |record| record.predecessor = Some(earlier));
                        terms = terms.after(handle);
                    }
                    loop {
                        match submitter.submit_with(request, terms) {
                            Ok(handle) => break handles.push((tag, handle)),
                            Err(Full(refused)) => request = refused,
                        }
                        make_room();
                    }
                }
            }
            if let Some(&(tag, handle)) = handles.iter().nth_back(self.rng.usize(..4))
                && self.rng.u8(..5) == 0
            {
                self.cancel(tag, || submitter.cancel(handle));
            }
        }
    }

    fn channel(&mut self) -> wd_comp::Channel {
        self.codec.channel(pick(self.rng, &[1, 3, 16, 100])).unwrap()
    }

    fn poll_between_submits(&mut self) {
        let (submitter, mut poller) = self.channel().split();
        let (mut rng, request_log, has_descriptor) =
            (self.rng.fork(), self.request_log, self.rng.bool());
        let mut collect = |poller: &mut wd_comp::Poller| {
            let (budget, receive) = (rng.usize(1..80), |done| request_log.receive(done));
            match rng.u8(..4) {
                0 => poller.wait(budget, receive),
                1 => poller.wait_timeout(budget, Duration::from_micros(300), receive),
                _ if has_descriptor => {
                    let descriptor = poller.descriptor().unwrap();
                    let entry = PollFd::new(descriptor.as_fd(), PollFlags::POLLIN);
                    poll(&mut [entry], PollTimeout::NONE).unwrap();
                    poller.poll(budget, receive)
                }
                _ => poller.poll(budget, receive),
            };
        };
        self.feed(&submitter, || collect(&mut poller));
        if self.rng.u8(..3) == 0 {
            // Drop the channel with its requests in flight.
            return self.expected_tags.clear();
        }
        while poller.in_flight() > 0 {
            collect(&mut poller);
        }
    }

    fn poll_on_another_thread(&mut self) {
        let ((submitter, mut poller), request_log) = (self.channel().split(), self.request_log);
        if self.rng.u8(..4) == 0 {
            poller.descriptor().unwrap();
        }
        thread::scope(|scope| {
            scope.spawn(move || while poller.wait(7, |done| request_log.receive(done)) > 0 {});
            self.feed(&{ submitter }, nap);
        });
    }

    fn poll_in_background(&mut self) {
        let (request_log, (alive, finished)) = (self.request_log.clone(), mpsc::channel::<()>());
        let submitter = self.channel().poll_in_background(move |done| {
            let _held_until_the_callback_is_dropped = &alive;
            request_log.receive(done);
        });
        self.feed(&{ submitter.unwrap() }, nap);
        finished.recv().unwrap_err();
    }

    fn await_futures(&mut self) {
        let mut futures = Vec::new();
        for _ in 0..self.rng.usize(1..30) {
            let request = self.request().0;
            let (tag, terms) = (request.tag, self.terms(request.tag));
            futures.push((tag, self.codec.submit_with(request, terms)));
        }
        self.rng.shuffle(&mut futures);
        for (tag, future) in futures {
            match self.rng.u8(..6) {
                0 => {
                    self.expected_tags.retain(|&other| other != tag);
                    continue;
                }
                1 => self.cancel(tag, || future.cancel()),
                _ => {}
            }
            let done = block_on(future);
            assert_eq!(done.tag, tag);
            self.request_log.receive(done);
        }
    }
}

fn nap() {
    thread::sleep(Duration::from_micros(100));
}

fn block_on<F: Future>(future: F) -> F::Output {
    struct Unparker(Thread);
    impl Wake for Unparker {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unparker(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
