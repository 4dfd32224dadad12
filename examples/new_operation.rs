//! An operation that wd does not have: the byte shuffle, which groups the first bytes of all numbers,
//! then the second ones, and so on, so that arrays compress better. It gets sync calls, futures,
//! statistics, verification, fallback and the conformance suite from wd's crates as they are.

use std::{num::NonZeroUsize, ops::RangeInclusive, sync::Arc};

use wd_conformance::{Rule, Suite, TestCase, TestedOperation};
use wd_core::{
    Buffer, Error, Operation, Outcome, Request, Result,
    driver::{Call, Capabilities, Compute, Device, DeviceClass, DeviceInfo, Driver, Wanted},
};
use wd_sched::{Engine, Session, SessionBuilder, Terms, Verify};

// 1. The operation: what the scheduler must know.

#[derive(Debug)]
struct Shuffling;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Task {
    Shuffle,
    Unshuffle,
}

impl Operation for Shuffling {
    /// The bytes in one number.
    type Setup = NonZeroUsize;
    type Task = Task;
    type Detail = ();

    const KINDS: &'static [Task] = &[Task::Shuffle, Task::Unshuffle];
    const LANES: &'static [&'static str] = &["shuffle"];

    fn kind(task: Task) -> usize {
        task as usize
    }

    fn lane(_: Task) -> usize {
        0
    }

    fn may_leave_input(_: Task) -> bool {
        false
    }

    fn output_len(_: Task, src_len: usize, _: usize) -> Option<usize> {
        Some(src_len)
    }

    fn bound(_: &NonZeroUsize, _: Task, src_len: usize) -> Option<usize> {
        Some(src_len)
    }
}

// 2. Its CPU driver, which other drivers' results are checked against.

struct Cpu;

impl Driver<Shuffling> for Cpu {
    fn probe(&self) -> Vec<Result<Device<Shuffling>>> {
        vec![Ok(Device::Compute(Arc::new(Self)))]
    }

    fn reference(&self) -> Option<Arc<dyn Compute<Shuffling>>> {
        Some(Arc::new(Self))
    }
}

impl Capabilities<Shuffling> for Cpu {
    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new("cpu", "cpu", DeviceClass::Cpu);
        // Any other compute device goes first, and this one takes over what that fails at.
        info.rank = -1;
        info
    }

    fn accepts(&self, _: &NonZeroUsize, _: Task) -> Option<RangeInclusive<usize>> {
        Some(0..=usize::MAX)
    }
}

impl Compute<Shuffling> for Cpu {
    fn run(&self, call: Call<'_, Shuffling>) -> Result<Outcome<Shuffling>> {
        let Call { setup: width, task, src, dst, .. } = call;
        let dst = dst.get_mut(..src.len()).ok_or_else(Error::output_full)?;
        let order = (0..width.get()).flat_map(|byte| (byte..src.len()).step_by(width.get()));
        for (shuffled, plain) in order.enumerate() {
            match task {
                Task::Shuffle => dst[shuffled] = src[plain],
                Task::Unshuffle => dst[plain] = src[shuffled],
            }
        }
        Ok(Outcome::new(src.len(), src.len()))
    }
}

// 3. What programs call. A crate would wrap the session, as wd-sum does.

fn builtin(wanted: Wanted<'_>) -> Result<Vec<Arc<dyn Driver<Shuffling>>>> {
    Ok(if wanted.builtin { vec![Arc::new(Cpu)] } else { Vec::new() })
}

fn shuffler(engine: Engine, width: NonZeroUsize) -> Result<Session<Shuffling>> {
    let mut builder = SessionBuilder::default();
    (builder.engine, builder.options.verify) = (Some(engine), Verify::Always);
    builder.build(width, builtin)
}

// 4. The jobs for the conformance suite.

const PAIRS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

impl TestedOperation for Shuffling {
    fn cases(device: &dyn Capabilities<Self>, rule: Rule) -> Vec<TestCase<Self>> {
        let (plain, shuffled) = match rule {
            Rule::Empty => ("", ""),
            _ => ("a1b2c3d", "abcd123"),
        };
        let case = |(task, src, expected): (Task, &str, &'static str)| {
            device.accepts(&PAIRS, task).filter(|lengths| lengths.contains(&src.len()))?;
            let validate = move |result: &Result<Outcome<Self>>, output: &[u8]| match result {
                Ok(_) if output == expected.as_bytes() => Ok(()),
                Ok(_) => Err("the output is wrong".into()),
                Err(error) => Err(format!("it failed: {error}")),
            };
            Some(TestCase::new(format!("{task:?}"), PAIRS, task, src.into(), src.len(), validate))
        };
        let jobs = [(Task::Shuffle, plain, shuffled), (Task::Unshuffle, shuffled, plain)];
        jobs.into_iter().filter_map(case).collect()
    }
}

/// A vendor's device with a bug: it always shuffles.
struct OneWay;

impl Capabilities<Shuffling> for OneWay {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("one-way", "one-way-0", DeviceClass::Cpu)
    }

    fn accepts(&self, _: &NonZeroUsize, _: Task) -> Option<RangeInclusive<usize>> {
        Some(0..=usize::MAX)
    }
}

impl Compute<Shuffling> for OneWay {
    fn run(&self, mut call: Call<'_, Shuffling>) -> Result<Outcome<Shuffling>> {
        call.task = Task::Shuffle;
        Cpu.run(call)
    }
}

fn main() -> Result<()> {
    let vendor = Device::Compute(Arc::new(OneWay));
    let shuffler = shuffler(Engine::builder().driver(vendor.clone()).build()?, PAIRS)?;

    let mut shuffled = [0; 8];
    shuffler.call(Task::Shuffle, b"a1b2c3d4", &mut shuffled)?;
    assert_eq!(&shuffled, b"abcd1234");

    // The vendor's result fails its check, and the request runs again on the CPU driver.
    let request = Request::new(Task::Unshuffle, &shuffled[..], Buffer::with_capacity(8));
    let done = shuffler.submit(request, Terms::new()).wait();
    assert_eq!((&done.dst[..], done.driver), (&b"a1b2c3d4"[..], "cpu"));
    for (driver, totals) in shuffler.engine().stats().by_driver() {
        println!("{driver}: {} requests, {} fallbacks", totals.requests, totals.fallbacks.total());
    }

    assert!(Suite::new().check(&Cpu).passed());
    let report = Suite::new().check(&vendor);
    println!("{}", report.failures().next().expect("the suite finds the bug").detail);
    Ok(())
}
