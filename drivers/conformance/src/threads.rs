//! The rules about threads, for any operation.

use std::{panic, sync::Barrier, thread};

use wd_core::{Operation, driver::Device};

use crate::{
    case::{Cases, Checked, not_applicable},
    line::Line,
    rig::{Rig, lanes},
};

const THREADS: usize = 8;
const JOBS_EACH: usize = 96;

/// Runs `work` on a thread for each item. All start together.
fn together<T: Send>(items: Vec<T>, work: impl Fn(usize, T) -> Checked + Sync) -> Checked {
    let (start, work) = (&Barrier::new(items.len()), &work);
    thread::scope(|scope| {
        let spawn = |(index, item)| {
            scope.spawn(move || {
                start.wait();
                work(index, item)
            })
        };
        let threads: Vec<_> = items.into_iter().enumerate().map(spawn).collect();
        threads
            .into_iter()
            .try_for_each(|one| one.join().unwrap_or_else(|p| panic::resume_unwind(p)))
    })
}

/// Threads that run side by side get different cases, so that shared state shows.
fn share<O: Operation>(cases: &Cases<O>, thread: usize) -> Cases<O> {
    cases.iter().cycle().skip(5 * thread).take(JOBS_EACH).cloned().collect()
}

pub(crate) fn at_once<O: Operation>(rig: &Rig<O>, cases: &Cases<O>) -> Checked {
    if let Device::Compute(_) = rig.device {
        return together(vec![(); THREADS], |thread, ()| rig.run(&share(cases, thread)));
    }
    let (lanes, mut lines): (Vec<_>, Vec<_>) = (lanes(cases).collect(), Vec::new());
    for (lane, cases) in lanes.iter().cycle().take(THREADS / 2) {
        match rig.open(*lane) {
            Ok(line) => lines.push((line, cases)),
            Err(stop) if lines.is_empty() => return Err(stop),
            // A device may have few queues.
            Err(_) => {}
        }
    }
    if lines.len() == 1 {
        return not_applicable("it opens only one queue at a time");
    }
    together(lines, |thread, (mut line, cases)| {
        for case in &share(cases, thread) {
            line.drain_to(line.depth().min(8) - 1, 4)?;
            line.submit([case])?;
        }
        line.finish()
    })
}

pub(crate) fn moved_queue<O: Operation>(rig: &Rig<O>, cases: &Cases<O>) -> Checked {
    rig.each_lane(cases, |mut line, cases| {
        for case in cases.iter().take(8) {
            together(vec![&mut line], |_, line| line.submit([case]))?;
            together(vec![&mut line], |_, line| line.drain())?;
        }
        together(vec![line], |_, line| Line::finish(line))
    })
}
