//! Intel's DSA and IAA, as `wd devices` lists them.

use serde::Serialize;
use wd_core::idxd::System;
use wd_driver_idxd::{Description, Obstacle, QueueDescription, Submission};

use super::report::{Advice, Device};

#[derive(Debug, Serialize)]
pub struct WorkQueue {
    pub name: String,
    pub mode: &'static str,
    pub size: u32,
    pub max_transfer: u32,
    pub max_batch: u32,
    pub block_on_fault: bool,
    /// `None` if this process cannot open it now.
    pub submission: Option<String>,
}

pub fn devices(system: &dyn System) -> Vec<Device> {
    let describe = |found: Result<_, Obstacle>| match found {
        Ok(description) => examine(system, &description),
        Err(obstacle) => {
            Device { name: obstacle.name.clone(), ..Device::default() }.unusable(obstacle.into())
        }
    };
    wd_driver_idxd::devices(system).into_iter().map(describe).collect()
}

/// Why none is listed. Only x86-64 can have one.
pub fn absence(system: &dyn System) -> Option<Advice> {
    cfg!(target_arch = "x86_64").then(|| wd_driver_idxd::absence(system, None).into())
}

fn examine(system: &dyn System, description: &Description) -> Device {
    let tried = description.try_queues(system);
    let submission = |index: usize| tried.as_ref().ok()?[index].as_ref().ok().copied();
    let queues = description.queues.iter().enumerate();
    let work_queues =
        Vec::from_iter(queues.map(|(index, it)| WorkQueue::new(it, submission(index))));
    let device = Device {
        name: description.name.clone(),
        node: description.node,
        api: Some(format!("{}_v{}", description.kind.driver(), description.version >> 8)),
        algorithms: description.algorithms().into_iter().map(String::from).collect(),
        free_queues: Some(work_queues.iter().filter(|it| it.submission.is_some()).count() as u32),
        usable: true,
        work_queues,
        ..Device::default()
    };
    match tried {
        Ok(_) => device,
        Err(obstacle) => device.unusable(obstacle.into()),
    }
}

impl WorkQueue {
    fn new(queue: &QueueDescription, submission: Option<Submission>) -> Self {
        Self {
            name: queue.name.clone(),
            mode: if queue.is_shared { "shared" } else { "dedicated" },
            size: queue.size,
            max_transfer: queue.max_transfer,
            max_batch: queue.max_batch,
            block_on_fault: queue.blocks_on_fault,
            submission: submission.map(|submission| submission.to_string()),
        }
    }
}

impl From<Obstacle> for Advice {
    fn from(Obstacle { cause, remedy, commands, .. }: Obstacle) -> Self {
        Self { cause, remedy, commands }
    }
}
