//! One open queue, whose jobs' buffers it keeps.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use fastrand::Rng;
use wd_core::{
    Operation, Outcome, Result,
    driver::{Call, Device, Done, Driver, Job, Queue},
};
use wd_driver_sim::{IdxdCounters, IdxdFault, IdxdModel, IdxdSim};

pub struct Rig<O: Operation> {
    pub sim: IdxdSim,
    pub queue: Box<dyn Queue<O>>,
    pub setup: Box<O::Setup>,
    pub buffers: Vec<(Vec<u8>, Vec<u8>)>,
}

pub fn sim(model: IdxdModel) -> IdxdSim {
    IdxdSim::builder().device(model).build().unwrap()
}

pub fn open<O: Operation>(driver: &impl Driver<O>) -> Result<Box<dyn Queue<O>>> {
    let Device::Queue(device) = driver.probe().remove(0)? else { panic!("it has no queues") };
    device.open(0)
}

/// A shared and a dedicated queue, each through the portal and through `write`.
pub fn every_way(model: &IdxdModel) -> [IdxdModel; 4] {
    let (shared, dedicated) = (model.clone().shared_queue(4), model.clone().dedicated_queue(4));
    [shared.clone(), dedicated.clone(), shared.may_map(false), dedicated.may_map(false)]
}

pub fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

impl<O: Operation> Rig<O> {
    pub fn new<D: Driver<O>>(model: IdxdModel, driver: fn(IdxdSim) -> D, setup: O::Setup) -> Self {
        let sim = sim(model);
        let queue = open(&driver(sim.clone())).unwrap();
        Self { sim, queue, setup: Box::new(setup), buffers: Vec::new() }
    }

    pub fn inject(&self, fault: IdxdFault) {
        self.sim.devices()[0].inject(fault);
    }

    pub fn counters(&self) -> IdxdCounters {
        self.sim.devices()[0].counters()
    }

    /// Each job's tag is the index of its buffers.
    pub fn submit(&mut self, jobs: impl IntoIterator<Item = (O::Task, Vec<u8>, Vec<u8>)>) {
        let mut made = Vec::new();
        for (task, src, dst) in jobs {
            let tag = self.buffers.len() as u64;
            self.buffers.push((src, dst));
            let (src, dst) = self.buffers.last_mut().unwrap();
            made.push(Job::new(tag, Call::new(&*self.setup, task, src, dst)));
        }
        // SAFETY: the buffers stay until the rig is dropped, which first lets the device finish.
        unsafe { self.queue.submit(&made) }.unwrap();
    }

    /// Waits for `count` jobs, and returns them in the order in which they came.
    pub fn reap(&mut self, count: usize) -> Result<Vec<Done<O>>> {
        let (mut done, mut found) = (Vec::from_iter((0..count).map(|_| Done::default())), 0);
        let began = Instant::now();
        while found < count {
            found += self.queue.reap(&mut done[found..])?;
            assert!(
                began.elapsed() < Duration::from_secs(60),
                "only {found} of {count} jobs ended"
            );
            std::thread::yield_now();
        }
        Ok(done)
    }

    pub fn run(
        &mut self,
        task: O::Task,
        src: &[u8],
        dst: Vec<u8>,
    ) -> Result<(Outcome<O>, Vec<u8>)> {
        self.submit([(task, src.to_vec(), dst)]);
        let outcome = self.reap(1).unwrap().remove(0).result?;
        assert!(outcome.is_possible(task, src.len(), self.buffers.last().unwrap().1.len()));
        let (_, mut dst) = self.buffers.pop().unwrap();
        dst.truncate(outcome.produced);
        Ok((outcome, dst))
    }
}

impl<O: Operation> Drop for Rig<O> {
    fn drop(&mut self) {
        self.sim.devices()[0].finish();
        if !std::thread::panicking() {
            assert_eq!(self.sim.violations(), [""; 0]);
        }
    }
}
