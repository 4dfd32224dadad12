//! A forked child uses what it inherited, while the parent carries on. This is the binary's only
//! test, so that no other is halfway through something at the fork.
#![allow(unsafe_code)]

use std::{
    io::{self, Write},
    panic::{self, AssertUnwindSafe},
    pin::pin,
    process,
    sync::{
        Arc, Barrier,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use nix::{
    sys::wait::{WaitStatus, waitpid},
    unistd::{ForkResult, alarm, fork},
};
use wd_comp::{
    Buffer, Channel, Codec, Completion, Compression, Custody, Engine, ErrorKind, Format, Pending,
    Request, Result, Terms, drivers::Zip, policy::RoundRobin,
};
use wd_core::driver::{Device, Driver};
use wd_driver_sim::{Model, Sim};

const FORKS: usize = 10;
const WATCHDOG_SECONDS: u32 = 120;

/// A kernel gives a child working queues. A `Sim` lives in its process, so a child needs another.
struct Machine {
    parent: u32,
    sim: Sim,
}

impl Driver<Compression> for Machine {
    fn probe(&self) -> Vec<Result<Device<Compression>>> {
        Zip::on(if process::id() == self.parent { self.sim.clone() } else { new_sim() }).probe()
    }
}

fn new_sim() -> Sim {
    Sim::builder().device(Model::new().depth(16)).build().unwrap()
}

fn block_on(future: Pending) -> Completion {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut future) = (Waker::from(Arc::new(Unpark(thread::current()))), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(done) => return done,
            Poll::Pending => thread::park(),
        }
    }
}

fn page() -> Vec<u8> {
    b"one page, and then another. ".repeat(150)
}

fn request() -> Request {
    Request::compress(page(), Buffer::with_capacity(8192))
}

fn assert_right(gzip: &Codec, done: Completion) {
    done.result.unwrap();
    assert!(gzip.decompress(&done.dst).unwrap() == page());
}

fn drain(channel: &mut Channel) -> Vec<Completion> {
    let mut finished = Vec::new();
    while channel.wait(8, |done| finished.push(done)) > 0 {}
    finished
}

fn use_every_way(gzip: &Codec) {
    let mut channel = gzip.channel(4).unwrap();
    (0..4).for_each(|_| channel.submit(request()).unwrap());
    let futures = [(); 4].map(|()| gzip.submit(request()));
    assert!(gzip.decompress(&gzip.compress(&page()).unwrap()).unwrap() == page());
    let finished = drain(&mut channel);
    assert_eq!(finished.len(), 4);
    finished.into_iter().chain(futures.map(block_on)).for_each(|done| assert_right(gzip, done));

    let (chunks, mut packed) = (page().repeat(300), Vec::new());
    gzip.compress_stream(&chunks[..], &mut packed).unwrap();
    assert!(gzip.decompress(&packed).unwrap() == chunks);

    let large = chunks.repeat(2);
    assert!(gzip.decompress(&gzip.compress(&large).unwrap()).unwrap() == large);
}

fn assert_both_engines_worked(gzip: &Codec) {
    let drivers = gzip.engine().stats().by_driver();
    assert_eq!(drivers.len(), 2);
    for (driver, totals) in drivers {
        assert!(totals.requests > 0 && totals.resets == 0, "{driver}: {totals:?}");
    }
}

/// The only handle to an engine whose workers have started, so that dropping it ends the engine.
fn sole_owner() -> Codec {
    let engine = Engine::builder().driver(Zip::on(new_sim())).policy(RoundRobin).build().unwrap();
    let gzip = Codec::builder(Format::Gzip).engine(&engine).build().unwrap();
    let mut channel = gzip.channel(4).unwrap();
    (0..4).for_each(|_| channel.submit(request()).unwrap());
    drain(&mut channel).into_iter().for_each(|done| assert_right(&gzip, done));
    gzip
}

/// What has requests in flight at the fork.
struct InFlight {
    channel: Channel,
    awaited: Pending,
    dropped: Pending,
}

fn be_the_child(gzip: Codec, InFlight { mut channel, awaited, dropped }: InFlight) {
    use_every_way(&gzip);
    assert_both_engines_worked(&gzip);
    use_every_way(&Codec::new(Format::Gzip).unwrap());

    // The channel is full of the parent's requests.
    channel.submit_with(request().tag(1), Terms::new().timeout(Duration::from_secs(60))).unwrap();
    let refused = drain(&mut channel).into_iter().find(|done| done.tag == 1).unwrap();
    assert_eq!(channel.in_flight(), 0);
    assert_eq!(refused.custody, Custody::Returned);
    for error in [refused, block_on(awaited)].map(|done| done.result.unwrap_err()) {
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.cause().contains("parent process"), "{error}");
    }
    drop((channel, dropped, gzip));
}

fn exit_after(work: impl FnOnce()) -> ! {
    alarm::set(WATCHDOG_SECONDS);
    // The harness would keep the message in the child's memory.
    panic::set_hook(Box::new(|panic| _ = writeln!(io::stderr(), "in the child: {panic}")));
    let has_failed = panic::catch_unwind(AssertUnwindSafe(work)).is_err();
    // SAFETY: it ends the process without running the parent's exit handlers.
    unsafe { libc::_exit(has_failed.into()) }
}

#[test]
fn a_child_works_with_what_it_inherited_and_the_parent_is_undisturbed() {
    let sim = new_sim();
    let engine = Engine::builder()
        .driver(Machine { parent: process::id(), sim: sim.clone() })
        .policy(RoundRobin)
        .hang_timeout(Duration::from_secs(WATCHDOG_SECONDS.into()));
    let gzip = Codec::builder(Format::Gzip).engine(&engine.build().unwrap()).build().unwrap();
    let shared = Arc::new((Barrier::new(2), AtomicBool::new(false)));
    let busy = thread::spawn({
        let (codecs, shared) = ([gzip.clone(), Codec::new(Format::Gzip).unwrap()], shared.clone());
        move || {
            codecs.iter().for_each(use_every_way);
            shared.0.wait();
            while !shared.1.load(Relaxed) {
                codecs.iter().for_each(use_every_way);
            }
        }
    });
    shared.0.wait();

    for _ in 0..FORKS {
        let unshared = sole_owner();
        let mut channel = gzip.channel(4).unwrap();
        (0..4).for_each(|_| channel.submit(request()).unwrap());
        let mut in_flight =
            InFlight { channel, awaited: gzip.submit(request()), dropped: gzip.submit(request()) };
        // SAFETY: the child uses only wd, which allows this, and libc keeps its allocator usable.
        match unsafe { fork() }.unwrap() {
            ForkResult::Child => exit_after(|| {
                be_the_child(gzip, in_flight);
                drop(unshared);
            }),
            ForkResult::Parent { child } => {
                assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
            }
        }
        let finished = drain(&mut in_flight.channel);
        assert_eq!(finished.len(), 4);
        let futures = [in_flight.awaited, in_flight.dropped].map(block_on);
        finished.into_iter().chain(futures).for_each(|done| assert_right(&gzip, done));
    }
    shared.1.store(true, Relaxed);
    busy.join().unwrap();
    assert_both_engines_worked(&gzip);
    assert_eq!(sim.violations(), [""; 0]);
}
