//! Channels: waited on, polled by descriptor, served in the background, and dropped in flight.

use std::{os::fd::AsFd, sync::mpsc};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use wd_comp::{Completion, Full, Poller, Submitter};

use super::{SoakWorker, test_codec::TestCodec, tracker::RequestTracker};
use crate::{
    check::{SoakResult, require},
    data::pick,
};

pub fn run_once(worker: &mut SoakWorker, test_codec: &TestCodec) -> SoakResult {
    let channel = test_codec.codec.channel(pick(&mut worker.rng, &[1, 4, 32]))?;
    let mut tracker = RequestTracker::new(test_codec);
    if worker.rng.u8(..4) == 0 {
        let (sender, completions) = mpsc::channel();
        let submitter = channel.poll_in_background(move |done| _ = sender.send(done))?;
        feed(worker, &mut tracker, &submitter, || Ok(vec![completions.recv()?]))?;
        drop(submitter);
        completions
            .iter()
            .try_for_each(|done| tracker.check_completion(done, &mut worker.stats))?;
    } else {
        let ((submitter, mut poller), by_descriptor) = (channel.split(), worker.rng.bool());
        feed(worker, &mut tracker, &submitter, || collect(&mut poller, by_descriptor))?;
        if worker.rng.u8(..6) == 0 {
            require(poller.in_flight() as u64 == tracker.outstanding(), "a request was lost")?;
            worker.stats.note("dropped", tracker.outstanding());
            return Ok(());
        }
        while poller.in_flight() > 0 {
            for done in collect(&mut poller, by_descriptor)? {
                tracker.check_completion(done, &mut worker.stats)?;
            }
        }
    }
    require(tracker.outstanding() == 0, "a request was lost")
}

/// Submits and cancels, and calls `collect` whenever the channel is full.
fn feed(
    worker: &mut SoakWorker,
    tracker: &mut RequestTracker,
    submitter: &Submitter,
    mut collect: impl FnMut() -> SoakResult<Vec<Completion>>,
) -> SoakResult {
    let mut handles = Vec::new();
    for tag in 0..worker.rng.u64(1..40) {
        let (mut request, mut terms) = tracker.new_request(&mut worker.rng)?;
        if let Some(&(_, earlier)) = handles.last().filter(|_| worker.rng.u8(..8) == 0) {
            terms = terms.after(earlier);
        }
        loop {
            match submitter.submit_with(request, terms) {
                Ok(handle) => break handles.push((tag, handle)),
                Err(Full(refused)) => request = refused,
            }
            collect()?
                .into_iter()
                .try_for_each(|done| tracker.check_completion(done, &mut worker.stats))?;
        }
        let (tag, handle) = pick(&mut worker.rng, &handles);
        if worker.rng.u8(..6) == 0 && submitter.cancel(handle) {
            tracker.cancelled(tag)?;
        }
    }
    Ok(())
}

fn collect(poller: &mut Poller, by_descriptor: bool) -> SoakResult<Vec<Completion>> {
    let mut completions = Vec::new();
    if by_descriptor {
        let descriptor = poller.descriptor()?;
        poll(&mut [PollFd::new(descriptor.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)?;
        poller.poll(8, |done| completions.push(done));
    } else {
        poller.wait(8, |done| completions.push(done));
    }
    Ok(completions)
}
