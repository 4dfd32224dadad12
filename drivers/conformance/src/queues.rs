//! The rules for queues, of any operation.

use std::time::{Duration, Instant};

use wd_core::Operation;

use crate::{
    case::{Cases, Checked, not_applicable},
    rig::{Rig, lanes},
};

/// How long we watch for something that must not happen.
const WATCH: Duration = Duration::from_millis(100);

pub(crate) fn full_queue<O: Operation>(rig: &Rig<O>, cases: &Cases<O>) -> Checked {
    rig.each_lane(cases, |mut line, cases| {
        let (depth, mut cases) = (line.depth(), cases.iter().cycle());
        // It stays full for more than a second turn of its ring.
        for case in cases.by_ref().take(2 * depth + 3) {
            line.drain_to(depth - 1, 1)?;
            line.submit([case])?;
        }
        line.finish()
    })
}

pub(crate) fn batches<O: Operation>(rig: &Rig<O>, cases: &Cases<O>) -> Checked {
    rig.each_lane(cases, |mut line, cases| {
        let (depth, mut cases) = (line.depth(), cases.iter().cycle());
        for (batch, room) in [(2, 1), (3, 2), (7, depth + 1), (depth, 3), (5, 5)] {
            line.submit(cases.by_ref().take(batch.min(depth)))?;
            line.drain_to(0, room)?;
        }
        line.finish()
    })
}

pub(crate) fn once<O: Operation>(rig: &Rig<O>, cases: &Cases<O>) -> Checked {
    rig.each_lane(cases, |mut line, cases| {
        line.reap(1)?;
        // Tags use all 64 bits.
        line.tag_step = 0x9e37_79b9_7f4a_7c15;
        for case in cases {
            line.drain_to(line.depth().min(4) - 1, 2)?;
            line.submit([case])?;
        }
        line.drain()?;
        line.linger(WATCH)?;
        line.finish()
    })
}

pub(crate) fn late_write<O: Operation>(rig: &Rig<O>, cases: &Cases<O>) -> Checked {
    rig.each_lane(cases, |mut line, cases| {
        for case in cases {
            line.submit([case])?;
            line.drain()?;
        }
        line.linger(WATCH)?;
        line.finish()
    })
}

pub(crate) fn wake<O: Operation>(rig: &Rig<O>, cases: &Cases<O>) -> Checked {
    let mut has_slept = false;
    rig.each_lane(cases, |mut line, cases| {
        for (round, case) in cases.iter().cycle().take(32).enumerate() {
            line.submit(vec![case; line.depth().min(1 + round % 3)])?;
            let start = Instant::now();
            while line.outstanding() > 0 {
                let Some(slept) = line.sleep()? else {
                    line.finish()?;
                    return not_applicable("it offers no descriptor");
                };
                has_slept |= slept;
                if start.elapsed() > rig.patience {
                    line.drain()?;
                }
            }
        }
        line.finish()
    })?;
    if has_slept { Ok(()) } else { not_applicable("no job had to be waited for") }
}

pub(crate) fn quiesce<O: Operation>(rig: &Rig<O>, cases: &Cases<O>) -> Checked {
    let mut has_let_go = false;
    for (lane, cases) in lanes(cases) {
        // Once before the device can have begun, and once in the middle of its work.
        for finished in [0, 1] {
            let mut line = rig.open(lane)?;
            let count = line.depth().min(64);
            line.submit(cases.iter().cycle().take(count))?;
            line.drain_to(count - finished, 1)?;
            has_let_go |= line.close(WATCH)?;
        }
    }
    if has_let_go { Ok(()) } else { not_applicable("it never answered true with jobs outstanding") }
}
