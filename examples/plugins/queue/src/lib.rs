//! A plugin of the queue shape. Its "device" is a thread for each queue, which writes deflate, zlib
//! and gzip. `docs/extending/drivers.md` shows how to build and check it.

mod codec;
mod queue;

use std::{ops::RangeInclusive, sync::Arc};

use wd_core::{
    Error, ErrorKind, Result,
    comp::{Compression, Setup, Task},
    driver::{Capabilities, Device, DeviceClass, DeviceInfo, Queue, QueueDevice},
};

wd_driver_plugin::export! { name: "threaded", compression: Device::Queue(Arc::new(Threaded)) }

struct Threaded;

impl Capabilities<Compression> for Threaded {
    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new("threaded", "threaded-0", DeviceClass::Hardware);
        info.is_simulated = true;
        info
    }

    fn accepts(&self, setup: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        let is_offered = matches!(task, Task::Compress | Task::Chunk)
            && setup.format.is_deflate()
            && (1..=9).contains(&setup.level);
        // Short jobs keep the wait in `quiesce` short.
        is_offered.then_some(0..=4 << 20)
    }
}

impl QueueDevice<Compression> for Threaded {
    fn open(&self, lane: usize) -> Result<Box<dyn Queue<Compression>>> {
        let queue = queue::ThreadQueue::start()
            .map_err(|error| Error::from_io(ErrorKind::Unavailable, "starting a queue", error))?;
        log::info!("threaded-0 opened a queue for lane {lane}");
        Ok(Box::new(queue))
    }
}
