//! Drivers that fail, panic or lie.

use std::{
    ops::RangeInclusive,
    os::fd::BorrowedFd,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use wd_core::{
    Error,
    driver::{DeviceClass, DeviceInfo, Driver, QueueDevice},
};

use super::*;

/// Its levels say how to go wrong.
struct Faulty;
const PANIC_AT_ONCE: i32 = 1;
const PANIC_IN_REAP: i32 = 2;
const WRONG_TAG: i32 = 3;
const PANIC_AGAIN_IN_DROP: i32 = 4;

impl Capabilities<Compression> for Faulty {
    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new("faulty", "faulty", DeviceClass::Hardware);
        info.rank = 5000;
        info
    }

    fn accepts(&self, setup: &Setup, _: Task) -> Option<RangeInclusive<usize>> {
        assert_ne!(setup.level, PANIC_AT_ONCE);
        Some(10..=20)
    }
}

impl Compute<Compression> for Faulty {
    fn run(&self, call: Call<'_, Compression>) -> Answer {
        if call.setup.level == PANIC_AGAIN_IN_DROP {
            std::panic::panic_any(FaultyQueue(Vec::new()));
        }
        panic!("level\0{}", call.setup.level)
    }
}

impl QueueDevice<Compression> for Faulty {
    fn open(&self, lane: usize) -> Result<Box<dyn Queue<Compression>>> {
        assert!(lane == 0, "one lane only");
        Ok(Box::new(FaultyQueue(Vec::new())))
    }
}

struct FaultyQueue(Vec<Job<Compression>>);

// SAFETY: it reads only the setups of outstanding jobs.
unsafe impl Queue<Compression> for FaultyQueue {
    fn depth(&self) -> usize {
        4
    }

    unsafe fn submit(&mut self, jobs: &[Job<Compression>]) -> Result<()> {
        // SAFETY: the job is outstanding.
        assert!(unsafe { &*jobs[0].setup }.level != PANIC_AT_ONCE, "in submit");
        self.0.extend(jobs);
        Ok(())
    }

    fn reap(&mut self, done: &mut [Done<Compression>]) -> Result<usize> {
        let count = done.len().min(self.0.len());
        for (place, job) in done.iter_mut().zip(self.0.drain(..count)) {
            // SAFETY: the job is outstanding.
            let level = unsafe { &*job.setup }.level;
            assert!(level != PANIC_IN_REAP, "in reap");
            let error = Error::with_message(ErrorKind::Corrupt, format!("level {level}"));
            *place = Done::new(job.tag ^ u64::from(level == WRONG_TAG) << 40, Err(error));
        }
        Ok(count)
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        panic!("in arm")
    }

    fn quiesce(&mut self) -> bool {
        panic!("in quiesce")
    }
}

impl Drop for FaultyQueue {
    fn drop(&mut self) {
        panic!("in drop")
    }
}

const COMPUTE: abi::Entry = entry_point!("faulty", compression: Device::Compute(Arc::new(Faulty)));
const QUEUE: abi::Entry = entry_point!("faulty", compression: Device::Queue(Arc::new(Faulty)));

#[test]
fn a_compute_device_s_panic_is_its_failure() {
    let plugin = load_compute(COMPUTE);
    assert_eq!(plugin.accepts(&at_level(Format::Gzip, PANIC_AT_ONCE), Task::Compress), None);
    for (level, message) in [(7, "level 7"), (PANIC_AGAIN_IN_DROP, "no message")] {
        let setup = at_level(Format::Gzip, level);
        let error = plugin.run(Call::new(&setup, Task::Compress, &[], &mut [])).unwrap_err();
        assert_eq!(error.to_string(), format!("unavailable: the driver panicked: {message}"));
    }
}

#[test]
fn lengths_carry_over_and_the_rank_is_clamped() {
    let plugin = load_compute(COMPUTE);
    assert_eq!((plugin.info().rank, plugin.info().node), (1000, None));
    assert_eq!(plugin.accepts(&Setup::new(Format::Gzip), Task::Chunk), Some(10..=20));
    assert_eq!(plugin.accepts(&at_level(Format::Gzip, 13), Task::Chunk), None);
}

#[test]
fn a_panic_or_a_wrong_tag_breaks_a_queue() {
    assert!(open(QUEUE, 1).err().unwrap().cause().ends_with("panicked: one lane only"));
    assert!(open(QUEUE, 2).err().unwrap().cause().ends_with("does not know this lane"));
    for (level, cause) in
        [(PANIC_AT_ONCE, "in submit"), (PANIC_IN_REAP, "in reap"), (WRONG_TAG, "not outstanding")]
    {
        let (mut queue, setup) = (open(QUEUE, 0).unwrap(), at_level(Format::Gzip, level));
        let job = Job::new(1, Call::new(&setup, Task::Compress, &[], &mut []));
        // SAFETY: the setup outlives every call, and the buffers are empty.
        let submitted = unsafe { queue.submit(&[job]) };
        let error = submitted.and_then(|()| queue.reap(&mut [Done::default()])).unwrap_err();
        assert!(error.cause().ends_with(cause), "{error}");
        assert!(queue.arm().is_none() && !queue.quiesce());
    }
}

#[test]
fn each_job_of_a_batch_keeps_its_own_setup_and_cause() {
    let mut queue = open(QUEUE, 0).unwrap();
    for levels in [[5, 6, 7, 8], [12, 11, 10, 9]] {
        let setups = levels.map(|level| at_level(Format::Zlib, level));
        let calls = setups.iter().map(|setup| Call::new(setup, Task::Compress, &[], &mut []));
        for (answer, level) in run_batch(&mut *queue, calls.collect()).into_iter().zip(levels) {
            assert_eq!(answer.unwrap_err().to_string(), format!("corrupt data: level {level}"));
        }
    }
}

#[test]
fn a_failed_probe_gives_its_cause_and_is_tried_again() {
    static PROBES: AtomicU32 = AtomicU32::new(0);
    struct Slow;
    impl Driver<Compression> for Slow {
        fn probe(&self) -> Vec<Result<Device<Compression>>> {
            let second = match PROBES.fetch_add(1, Relaxed) {
                0 => panic!("too early"),
                1 => Err(Error::new(ErrorKind::Unavailable, "no firmware")),
                _ => Ok(Device::Queue(Arc::new(Faulty))),
            };
            vec![Ok(Device::Compute(Arc::new(Cpu))), second]
        }
    }
    let entry = entry_point!("slow", compression: Slow);
    assert!(load(entry).unwrap_err().ends_with("the probe failed: the driver panicked: too early"));
    assert!(load(entry).unwrap_err().ends_with("the probe failed: no firmware"));
    assert_eq!([load(entry).unwrap().len(), load(entry).unwrap().len()], [2, 2]);
    assert_eq!(PROBES.load(Relaxed), 3);
}
