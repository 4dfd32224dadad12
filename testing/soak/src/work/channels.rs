//! Channels: waited on, polled by descriptor, served in the background, and dropped in flight.

use std::{os::fd::AsFd, sync::mpsc};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use wd_comp::{Completion, Full, Poller, Submitter};

use super::{Worker, orders::Orders, subject::Subject};
use crate::{
    check::{Checked, require},
    data::pick,
};

pub fn play(worker: &mut Worker, subject: &Subject) -> Checked {
    let channel = subject.codec.channel(pick(&mut worker.rng, &[1, 4, 32]))?;
    let mut orders = Orders::new(subject);
    if worker.rng.u8(..4) == 0 {
        let (sender, completions) = mpsc::channel();
        let submitter = channel.poll_in_background(move |done| _ = sender.send(done))?;
        feed(worker, &mut orders, &submitter, || Ok(vec![completions.recv()?]))?;
        drop(submitter);
        completions.iter().try_for_each(|done| orders.settle(done, &mut worker.tally))?;
    } else {
        let ((submitter, mut poller), by_descriptor) = (channel.split(), worker.rng.bool());
        feed(worker, &mut orders, &submitter, || collect(&mut poller, by_descriptor))?;
        if worker.rng.u8(..6) == 0 {
            require(poller.in_flight() as u64 == orders.unsettled(), "a request was lost")?;
            worker.tally.note("dropped", orders.unsettled());
            return Ok(());
        }
        while poller.in_flight() > 0 {
            for done in collect(&mut poller, by_descriptor)? {
                orders.settle(done, &mut worker.tally)?;
            }
        }
    }
    require(orders.unsettled() == 0, "a request was lost")
}

/// Submits and cancels, and calls `collect` whenever the channel is full.
fn feed(
    worker: &mut Worker,
    orders: &mut Orders,
    submitter: &Submitter,
    mut collect: impl FnMut() -> Checked<Vec<Completion>>,
) -> Checked {
    let mut handles = Vec::new();
    for tag in 0..worker.rng.u64(1..40) {
        let (mut request, mut terms) = orders.place(&mut worker.rng)?;
        if let Some(&(_, earlier)) = handles.last().filter(|_| worker.rng.u8(..8) == 0) {
            terms = terms.after(earlier);
        }
        loop {
            match submitter.submit_with(request, terms) {
                Ok(handle) => break handles.push((tag, handle)),
                Err(Full(refused)) => request = refused,
            }
            collect()?.into_iter().try_for_each(|done| orders.settle(done, &mut worker.tally))?;
        }
        let (tag, handle) = pick(&mut worker.rng, &handles);
        if worker.rng.u8(..6) == 0 && submitter.cancel(handle) {
            orders.cancelled(tag)?;
        }
    }
    Ok(())
}

fn collect(poller: &mut Poller, by_descriptor: bool) -> Checked<Vec<Completion>> {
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
