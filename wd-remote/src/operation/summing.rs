//! Checksums on the wire.

use std::iter;

use wd_core::{
    Error, ErrorKind, Result,
    sum::{Algorithm, Summing, Task},
};
use wd_sched::BuiltinDrivers;

use super::{Offers, Served};
use crate::protocol::Offer;

impl Served for Summing {
    /// An index into [`Self::TASKS`], so new ones go at its end.
    type Work = u8;
    /// [`Task::previous`].
    type Arguments = u64;
    type Report = u64;

    const NUMBER: u16 = 1;
    const DRIVERS: BuiltinDrivers<Self> = wd_drivers::summing;
    const TASKS: &'static [Task] = &[
        Task::new(Algorithm::Crc32),
        Task::new(Algorithm::Crc32c),
        Task::new(Algorithm::Crc64Nvme),
    ];

    fn setups() -> impl Iterator<Item = ()> {
        iter::once(())
    }

    fn is_same_setup((): &(), (): &()) -> bool {
        true
    }

    fn encode((): &(), task: Task) -> Option<(u8, u64)> {
        let work = Self::TASKS.iter().position(|known| known.algorithm == task.algorithm)?;
        Some((work as u8, task.previous))
    }

    fn decode(work: u8, previous: u64) -> Result<((), Task)> {
        let task = Self::TASKS.get(usize::from(work));
        let task = task.ok_or(Error::new(ErrorKind::Unsupported, "an unknown checksum"))?;
        Ok(((), task.after(previous)))
    }

    fn is_known(work: u8) -> bool {
        usize::from(work) < Self::TASKS.len()
    }

    fn report(checksum: u64) -> u64 {
        checksum
    }

    fn detail(checksum: u64) -> u64 {
        checksum
    }

    fn offer(offers: &Offers) -> &Offer<Self> {
        &offers.summing
    }
}
