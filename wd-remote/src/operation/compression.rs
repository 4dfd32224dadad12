//! Compression on the wire.

use serde::{Deserialize, Serialize};
use wd_core::{
    Error, ErrorKind, Result,
    comp::{Compression, Detail, Format, Setup, Task},
};
use wd_sched::BuiltinDrivers;

use super::{Offers, Served};
use crate::protocol::Offer;

/// A format's or a task's code on the wire is its index in these lists, so new ones go at the end.
pub(crate) const FORMATS: [Format; 6] =
    [Format::Deflate, Format::Zlib, Format::Gzip, Format::Zstd, Format::Lz4, Format::Lz4Block];
pub(crate) const TASKS: [Task; 4] =
    [Task::Compress, Task::Decompress, Task::Chunk, Task::DecodeMembers];

/// The lowest level that is offered. zstd has thousands of lower ones, which clients run
/// themselves.
const LOWEST_LEVEL: i32 = -7;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) format: u8,
    pub(crate) level: i32,
    pub(crate) task: u8,
}

impl Work {
    fn parse(self) -> Option<(&'static Format, &'static Task)> {
        FORMATS.get(usize::from(self.format)).zip(TASKS.get(usize::from(self.task)))
    }
}

fn setup(format: Format, level: i32) -> Setup {
    let mut setup = Setup::new(format);
    setup.level = level;
    setup
}

impl Served for Compression {
    type Work = Work;
    /// [`Setup::max_window_bits`].
    type Arguments = u8;
    /// [`Detail::checksum`] and [`Detail::ended`].
    type Report = (u32, bool);

    const NUMBER: u16 = 0;
    const DRIVERS: BuiltinDrivers<Self> = wd_drivers::compression;
    const TASKS: &'static [Task] = &TASKS;

    fn setups() -> impl Iterator<Item = Setup> {
        FORMATS.into_iter().flat_map(|format| {
            let (lowest, highest) = format.levels().into_inner();
            (lowest.max(LOWEST_LEVEL)..=highest).map(move |level| setup(format, level))
        })
    }

    fn is_same_setup(one: &Setup, other: &Setup) -> bool {
        let key = |setup: &Setup| (setup.format, setup.level, setup.max_window_bits);
        key(one) == key(other)
    }

    fn encode(setup: &Setup, task: Task) -> Option<(Work, u8)> {
        let format = FORMATS.iter().position(|&format| format == setup.format)? as u8;
        let task = TASKS.iter().position(|&known| known == task)? as u8;
        let work = Work { format, level: setup.level, task };
        setup.is_plain().then_some((work, setup.max_window_bits))
    }

    fn decode(work: Work, max_window_bits: u8) -> Result<(Setup, Task)> {
        let (&format, &task) =
            work.parse().ok_or(Error::new(ErrorKind::Unsupported, "an unknown format or task"))?;
        let mut setup = setup(format, work.level);
        // A larger window would take memory that no limit counts. The client decodes such frames itself.
        setup.max_window_bits = match max_window_bits {
            28..=31 => 27,
            bits => bits,
        };
        setup.validate()?;
        Ok((setup, task))
    }

    fn is_known(work: Work) -> bool {
        work.parse().is_some()
    }

    fn report(detail: Detail) -> (u32, bool) {
        (detail.checksum, detail.ended)
    }

    fn detail((checksum, ended): (u32, bool)) -> Detail {
        let mut detail = Detail::default();
        (detail.checksum, detail.ended) = (checksum, ended);
        detail
    }

    fn offer(offers: &Offers) -> &Offer<Self> {
        &offers.compression
    }
}
