//! The rules for queues, of any operation.

use std::time::{Duration, Instant};

use wd_core::Operation;

use crate::{
    case::{RuleResult, TestCases, not_applicable},
    tester::{DeviceTester, lanes},
};

/// How long we watch for something that must not happen.
const OBSERVATION_TIME: Duration = Duration::from_millis(100);

pub(crate) fn full_queue<O: Operation>(
    tester: &DeviceTester<O>,
    cases: &TestCases<O>,
) -> RuleResult {
    tester.each_lane(cases, |mut queue, cases| {
        let (depth, mut cases) = (queue.depth(), cases.iter().cycle());
        // It stays full for more than a second turn of its ring.
        for case in cases.by_ref().take(2 * depth + 3) {
            queue.drain_to(depth - 1, 1)?;
            queue.submit([case])?;
        }
        queue.finish()
    })
}

pub(crate) fn batches<O: Operation>(tester: &DeviceTester<O>, cases: &TestCases<O>) -> RuleResult {
    tester.each_lane(cases, |mut queue, cases| {
        let (depth, mut cases) = (queue.depth(), cases.iter().cycle());
        for (batch, room) in [(2, 1), (3, 2), (7, depth + 1), (depth, 3), (5, 5)] {
            queue.submit(cases.by_ref().take(batch.min(depth)))?;
            queue.drain_to(0, room)?;
        }
        queue.finish()
    })
}

pub(crate) fn once<O: Operation>(tester: &DeviceTester<O>, cases: &TestCases<O>) -> RuleResult {
    tester.each_lane(cases, |mut queue, cases| {
        queue.reap(1)?;
        // Tags use all 64 bits.
        queue.tag_step = 0x9e37_79b9_7f4a_7c15;
        for case in cases {
            queue.drain_to(queue.depth().min(4) - 1, 2)?;
            queue.submit([case])?;
        }
        queue.drain()?;
        queue.poll_for(OBSERVATION_TIME)?;
        queue.finish()
    })
}

pub(crate) fn late_write<O: Operation>(
    tester: &DeviceTester<O>,
    cases: &TestCases<O>,
) -> RuleResult {
    tester.each_lane(cases, |mut queue, cases| {
        for case in cases {
            queue.submit([case])?;
            queue.drain()?;
        }
        queue.poll_for(OBSERVATION_TIME)?;
        queue.finish()
    })
}

pub(crate) fn wake<O: Operation>(tester: &DeviceTester<O>, cases: &TestCases<O>) -> RuleResult {
    let mut has_slept = false;
    tester.each_lane(cases, |mut queue, cases| {
        for (round, case) in cases.iter().cycle().take(32).enumerate() {
            queue.submit(vec![case; queue.depth().min(1 + round % 3)])?;
            let start = Instant::now();
            while queue.outstanding() > 0 {
                let Some(slept) = queue.sleep()? else {
                    queue.finish()?;
                    return not_applicable("it offers no descriptor");
                };
                has_slept |= slept;
                if start.elapsed() > tester.stall_timeout {
                    queue.drain()?;
                }
            }
        }
        queue.finish()
    })?;
    if has_slept { Ok(()) } else { not_applicable("no job had to be waited for") }
}

pub(crate) fn quiesce<O: Operation>(tester: &DeviceTester<O>, cases: &TestCases<O>) -> RuleResult {
    let mut is_quiesced = false;
    for (lane, cases) in lanes(cases) {
        // Once before the device can have begun, and once in the middle of its work.
        for finished in [0, 1] {
            let mut queue = tester.open(lane)?;
            let count = queue.depth().min(64);
            queue.submit(cases.iter().cycle().take(count))?;
            queue.drain_to(count - finished, 1)?;
            is_quiesced |= queue.close(OBSERVATION_TIME)?;
        }
    }
    if is_quiesced {
        Ok(())
    } else {
        not_applicable("it never answered true with jobs outstanding")
    }
}
