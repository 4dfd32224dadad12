//! Futures, descriptors, background polling and the wait modes.

use std::{
    pin::pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use nix::poll::{PollFd, PollFlags, poll};
use wd_core::ErrorKind;
use wd_sched::{Channel, Engine, Terms, WaitMode};

use crate::toy::*;

fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

#[test]
fn every_wait_mode_gets_its_results() {
    for mode in [WaitMode::Spin, WaitMode::Sleep, WaitMode::SpinThenSleep(Duration::from_micros(5))]
    {
        for device in [soft(invert), Hard::new(4).device()] {
            let session = session(Engine::builder().wait_mode(mode).driver(device));
            run(&session, 50).iter().for_each(assert_right);
            assert_eq!(session.run(&mut request(1)).unwrap().produced, 8);
            assert_right(&block_on(session.submit(request(2), Terms::new())));
        }
    }
}

#[test]
fn futures_outlive_their_session_and_engine() {
    let session = session_on(soft(invert));
    let mut futures: Vec<_> =
        (0..2000).map(|tag| session.submit(request(tag), Terms::new())).collect();
    drop(session);
    futures.drain(..1000).for_each(drop);
    for (tag, future) in (1000..).zip(futures) {
        let done = block_on(future);
        assert_eq!(done.tag, tag);
        assert_right(&done);
    }
}

#[test]
fn a_future_keeps_its_deadline_and_can_be_cancelled() {
    let hard = Hard::new(4);
    hard.script().paused = true;
    let session = session_on(hard.device());
    let late = session.submit(request(1), Terms::new().timeout(Duration::from_millis(5)));
    assert_eq!(block_on(late).result.unwrap_err().kind(), ErrorKind::TimedOut);
    let unwanted = session.submit(request(2), Terms::new());
    assert!(unwanted.cancel());
    assert_eq!(block_on(unwanted).result.unwrap_err().kind(), ErrorKind::Cancelled);
    hard.script().paused = false;
}

fn is_readable(channel: &mut Channel<Invert>, millis: u16) -> bool {
    poll(&mut [PollFd::new(channel.descriptor().unwrap(), PollFlags::POLLIN)], millis).unwrap() == 1
}

#[test]
fn the_descriptor_is_readable_while_completions_wait() {
    for device in [soft(invert), Hard::new(4).device()] {
        let mut channel = session_on(device).channel(8).unwrap();
        assert!(!is_readable(&mut channel, 0));
        channel.submit_batch(&mut (0..8).map(request).collect());
        for _ in 0..8 {
            assert!(is_readable(&mut channel, 60_000));
            assert_eq!(channel.poll(1, |done| assert_right(&done)), 1);
        }
        assert!(!is_readable(&mut channel, 5));
    }
}

#[test]
fn a_poller_thread_delivers_everything_even_after_a_panic_and_the_last_submitter() {
    let (sender, receiver) = mpsc::channel();
    let session = session(Engine::builder().pollers(0, 2).driver(soft(invert)));
    let callback = move |done: wd_sched::Completion<Invert>| {
        assert_ne!(done.tag, 3);
        sender.send(thread::current().name().map(String::from)).unwrap();
    };
    let submitter = session.channel(100).unwrap().poll_in_background(callback).unwrap();
    submitter.submit_batch(&mut (0..100).map(request).collect());
    drop((submitter, session));
    let threads: Vec<_> = receiver.iter().flatten().collect();
    assert_eq!(threads, ["wd-poller"; 99]);
}
