//! An operation that inverts bits, with a compute device and a queue device that tests steer.
#![allow(unsafe_code)]

use std::{
    collections::VecDeque,
    ops::RangeInclusive,
    os::fd::BorrowedFd,
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use wd_core::{
    Buffer, Error, ErrorKind, Operation, Outcome, Request, Result,
    driver::{
        Call, Capabilities, Compute, Device, DeviceClass, DeviceInfo, Done, Job, Queue, QueueDevice,
    },
};
use wd_sched::{Channel, Completion, Engine, EngineBuilder, Session, SessionOptions, Verify};

#[derive(Debug)]
pub struct Invert;

impl Operation for Invert {
    type Setup = ();
    type Task = ();
    type Detail = ();
    const KINDS: &'static [()] = &[()];
    const LANES: &'static [&'static str] = &["invert"];

    fn kind((): ()) -> usize {
        0
    }
    fn lane((): ()) -> usize {
        0
    }
    fn may_leave_input((): ()) -> bool {
        false
    }
}

pub fn invert(call: Call<'_, Invert>) -> Result<Outcome<Invert>> {
    let dst = call.dst.get_mut(..call.src.len()).ok_or(Error::output_full())?;
    dst.iter_mut().zip(call.src).for_each(|(to, from)| *to = !from);
    Ok(Outcome::new(dst.len(), dst.len()))
}

struct Function<F>(F);

impl<F: Send + Sync + 'static> Capabilities<Invert> for Function<F> {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("soft", "soft", DeviceClass::Cpu)
    }
    fn accepts(&self, (): &(), (): ()) -> Option<RangeInclusive<usize>> {
        Some(0..=usize::MAX)
    }
}

impl<F> Compute<Invert> for Function<F>
where
    F: Fn(Call<'_, Invert>) -> Result<Outcome<Invert>> + Send + Sync + 'static,
{
    fn run(&self, call: Call<'_, Invert>) -> Result<Outcome<Invert>> {
        self.0(call)
    }
}

pub fn soft(
    function: impl Fn(Call<'_, Invert>) -> Result<Outcome<Invert>> + Send + Sync + 'static,
) -> Device<Invert> {
    Device::Compute(Arc::new(Function(function)))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misdeed {
    UnknownTag,
    StaleTag,
    TooLong,
    InputLeftOver,
    TooMany,
    ReapFails,
    SubmitFails,
    Declines,
    IsUnavailable,
    FlipsABit,
    FailsOnce,
    /// Breaks, and cannot be opened.
    Vanishes,
    ArmPanics,
    WithdrawPanics,
    /// Breaks, and panics when it is closed.
    DropPanics,
}

pub struct Script {
    pub depth: usize,
    pub lengths: RangeInclusive<usize>,
    pub paused: bool,
    pub misdeed: Option<Misdeed>,
    /// Whether `quiesce` can vouch for the memory.
    pub lets_go: bool,
    pub doorbells: usize,
    pub opens: usize,
    /// Whether it keeps its next job and never reports it.
    pub loses_a_job: bool,
    /// How many more queues it can give.
    pub free_queues: usize,
    pub node: Option<u32>,
    /// How long a doorbell takes.
    pub delay: Duration,
    /// While this is locked, opening a queue and quiescing one block.
    pub brake: Arc<Mutex<()>>,
    /// Jobs of queues that did not let go.
    pub kept: Vec<Job<Invert>>,
}

/// A queue device that does its work when it is reaped.
#[derive(Clone)]
pub struct Hard(Arc<Mutex<Script>>);

impl Hard {
    pub fn new(depth: usize) -> Self {
        Self(Arc::new(Mutex::new(Script {
            depth,
            lengths: 0..=usize::MAX,
            paused: false,
            misdeed: None,
            lets_go: true,
            doorbells: 0,
            opens: 0,
            loses_a_job: false,
            free_queues: 1000,
            node: None,
            delay: Duration::ZERO,
            brake: Arc::default(),
            kept: Vec::new(),
        })))
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap()
    }

    fn brake(&self) {
        let brake = self.script().brake.clone();
        drop(brake.lock());
    }

    pub fn device(&self) -> Device<Invert> {
        Device::Queue(Arc::new(self.clone()))
    }

    /// Scribbles over the destinations that it kept, and returns their number.
    pub fn write_late(&self) -> usize {
        // SAFETY: `quiesce` returned false for these jobs, so their memory is still the device's.
        self.script().kept.drain(..).map(|job| unsafe { job.call() }.dst.fill(0xee)).count()
    }
}

impl Capabilities<Invert> for Hard {
    fn info(&self) -> DeviceInfo {
        let node = self.script().node;
        let mut info =
            DeviceInfo::new("hard", format!("hard-{}", node.unwrap_or(0)), DeviceClass::Hardware);
        info.node = node;
        info
    }
    fn accepts(&self, (): &(), (): ()) -> Option<RangeInclusive<usize>> {
        Some(self.script().lengths.clone())
    }
}

impl QueueDevice<Invert> for Hard {
    fn open(&self, _lane: usize) -> Result<Box<dyn Queue<Invert>>> {
        self.brake();
        self.script().opens += 1;
        if self.script().misdeed == Some(Misdeed::Vanishes) {
            return Err(BROKEN);
        }
        let free_queues = &mut self.script().free_queues;
        *free_queues = free_queues.checked_sub(1).ok_or(Error::no_free_queue("the toy is full"))?;
        Ok(Box::new(HardQueue { device: self.clone(), jobs: VecDeque::new() }))
    }
}

struct HardQueue {
    device: Hard,
    jobs: VecDeque<Job<Invert>>,
}

impl HardQueue {
    fn panic_if(&self, misdeed: Misdeed) {
        let planned = self.device.0.lock().map_or(None, |script| script.misdeed);
        assert_ne!(planned, Some(misdeed), "a driver bug");
    }
}

impl Drop for HardQueue {
    fn drop(&mut self) {
        if let Ok(mut script) = self.device.0.lock() {
            script.free_queues += 1;
        }
        self.panic_if(Misdeed::DropPanics);
    }
}

const BROKEN: Error = Error::new(ErrorKind::Unavailable, "the toy broke");

// SAFETY: a job's memory is used only while it is in `jobs`, or after `quiesce` returned false.
unsafe impl Queue<Invert> for HardQueue {
    fn depth(&self) -> usize {
        self.device.script().depth
    }

    unsafe fn submit(&mut self, jobs: &[Job<Invert>]) -> Result<()> {
        let mut script = self.device.script();
        script.doorbells += 1;
        thread::sleep(script.delay);
        self.jobs.extend(&jobs[usize::from(std::mem::take(&mut script.loses_a_job))..]);
        assert!(self.jobs.len() <= script.depth, "the engine overran the queue");
        if script.misdeed == Some(Misdeed::SubmitFails) { Err(BROKEN) } else { Ok(()) }
    }

    fn reap(&mut self, done: &mut [Done<Invert>]) -> Result<usize> {
        let mut script = self.device.script();
        if script.misdeed.take_if(|misdeed| *misdeed == Misdeed::FailsOnce).is_some() {
            return Err(BROKEN);
        }
        match script.misdeed {
            _ if script.paused => return Ok(0),
            Some(Misdeed::ReapFails | Misdeed::Vanishes | Misdeed::DropPanics) => {
                return Err(BROKEN);
            }
            Some(Misdeed::TooMany) => return Ok(done.len() + 1),
            _ => {}
        }
        let count = self.jobs.len().min(done.len());
        for (done, job) in done.iter_mut().zip(self.jobs.drain(..count)) {
            // SAFETY: the job is outstanding until this call returns.
            let result = invert(unsafe { job.call() });
            *done = match script.misdeed {
                Some(Misdeed::UnknownTag) => Done::new(u64::MAX, result),
                // The same entry of the job table, on another lap.
                Some(Misdeed::StaleTag) => Done::new(job.tag.wrapping_sub(1 << 16), result),
                Some(Misdeed::TooLong) => {
                    Done::new(job.tag, Ok(Outcome::new(job.src.len(), 1 << 30)))
                }
                Some(Misdeed::InputLeftOver) => Done::new(job.tag, Ok(Outcome::new(1, 1))),
                Some(Misdeed::FlipsABit) => {
                    // SAFETY: as above.
                    unsafe { job.call() }.dst[0] ^= 1;
                    Done::new(job.tag, result)
                }
                Some(Misdeed::Declines) => {
                    Done::new(job.tag, Err(Error::new(ErrorKind::Unsupported, "not this one")))
                }
                Some(Misdeed::IsUnavailable) => Done::new(job.tag, Err(BROKEN)),
                _ => Done::new(job.tag, result),
            };
        }
        Ok(count)
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        self.panic_if(Misdeed::ArmPanics);
        None
    }

    fn withdraw(&mut self, _tag: u64) -> bool {
        self.panic_if(Misdeed::WithdrawPanics);
        false
    }

    fn quiesce(&mut self) -> bool {
        self.device.brake();
        let mut script = self.device.script();
        if !script.lets_go {
            script.kept.extend(self.jobs.drain(..));
        }
        script.lets_go
    }
}

/// With checking off, so that a device sees only the test's own requests.
pub fn session(builder: EngineBuilder) -> Session<Invert> {
    let mut options = SessionOptions::default();
    options.verify = Verify::Never;
    builder.build().unwrap().session((), options, |_| Ok(Vec::new())).unwrap()
}

pub fn session_on(device: Device<Invert>) -> Session<Invert> {
    session(Engine::builder().threads(2).driver(device))
}

pub fn request(tag: u64) -> Request<Invert> {
    Request::new((), tag.to_le_bytes().to_vec(), Buffer::with_capacity(8)).tag(tag)
}

pub fn assert_right(done: &Completion<Invert>) {
    assert!(done.result.is_ok(), "{done:?}");
    assert_eq!(*done.src, done.tag.to_le_bytes());
    assert_eq!(*done.dst, (!done.tag).to_le_bytes());
}

/// Every outstanding completion, by tag.
pub fn drain(channel: &mut Channel<Invert>) -> Vec<Completion<Invert>> {
    let mut all = Vec::new();
    while channel.wait(usize::MAX, |done| all.push(done)) > 0 {}
    all.sort_by_key(|done| done.tag);
    all
}

pub fn run(session: &Session<Invert>, count: u64) -> Vec<Completion<Invert>> {
    let mut channel = session.channel(count as usize).unwrap();
    assert_eq!(channel.submit_batch(&mut (0..count).map(request).collect()), count as usize);
    let all = drain(&mut channel);
    assert!(all.iter().map(|done| done.tag).eq(0..count), "each completes exactly once");
    all
}
