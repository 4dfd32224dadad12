//! The decoder that checks a direct queue's results, since there is no engine with a CPU driver.

use std::ops::RangeInclusive;

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Setup, Task},
    driver::{Call, Capabilities, Compute, DeviceClass, DeviceInfo},
};
use zlib_rs::{Inflate, InflateFlush, Status};

/// Decodes whole buffers of the deflate family.
pub(super) struct Reference;

impl Capabilities<Compression> for Reference {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("zlib-rs", "zlib-rs", DeviceClass::Cpu)
    }

    fn accepts(&self, setup: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        (task == Task::Decompress && setup.format.is_deflate()).then_some(0..=usize::MAX)
    }
}

impl Compute<Compression> for Reference {
    fn run(&self, call: Call<'_, Compression>) -> Result<Outcome<Compression>> {
        const UNREADABLE: Error = Error::new(ErrorKind::Corrupt, "it does not decode in this room");
        let (format, mut read, mut written) = (call.setup.format, 0, 0);
        // As in zlib, 16 more than the window's bits asks for gzip's framing.
        let window_bits = if format == Format::Gzip { 16 + 15 } else { 15 };
        let mut member = Inflate::new(format != Format::Deflate, window_bits);
        loop {
            let before = (member.total_in(), member.total_out());
            let (src, dst) = (&call.src[read..], &mut call.dst[written..]);
            let status = member.decompress(src, dst, InflateFlush::NoFlush).or(Err(UNREADABLE))?;
            read += (member.total_in() - before.0) as usize;
            written += (member.total_out() - before.1) as usize;
            match status {
                Status::StreamEnd if format.has_next_member(&call.src[read..])? => {
                    member = Inflate::new(true, window_bits);
                }
                Status::StreamEnd => return Ok(Outcome::new(call.src.len(), written)),
                _ if (member.total_in(), member.total_out()) == before => return Err(UNREADABLE),
                _ => {}
            }
        }
    }
}
