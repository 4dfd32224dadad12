//! Copies and fills within the process.

use futures_executor::block_on;
use wd_comp::{Buffer, ErrorKind, Preference, Result};
use wd_copy::{Copier, Request, Task};

use super::{SoakWorker, test_codec::PREFERENCES};
use crate::{
    check::{SoakResult, same},
    data::{pick, piece},
};

pub fn run_once(worker: &mut SoakWorker) -> SoakResult {
    let (testbed, rng) = (worker.testbed, &mut worker.rng);
    let machine = if rng.u8(..4) == 0 { &testbed.corrupting } else { &testbed.machine };
    let preference = pick(rng, &PREFERENCES);
    let copier = Copier::builder().engine(&machine.engine).verify(machine.verify);
    let copier = copier.preference(preference).chunk_size(64 << 10).build()?;
    for _ in 0..rng.usize(1..8) {
        let way = rng.u8(..6);
        // From 4 MiB, workers share a copy of slices.
        let is_long = way < 2 && preference != Preference::RequireHardware && rng.u8(..8) == 0;
        let src = piece(rng, if is_long { &[7 << 20] } else { &[2, 4096, 64 << 10, 400 << 10] });
        let (byte, mut wanted) = (rng.u8(1..), src.to_vec());
        let mut dst = vec![0; src.len()];
        let result = match way {
            0 => copier.copy(src, &mut dst).map(|()| dst),
            1 => as_seen_in_chunks(&copier, src, &mut dst),
            2 => {
                wanted = vec![byte; src.len()];
                let done = block_on(copier.submit(Request::new(Task::fill(byte), &[][..], dst)));
                done.result.map(|_| done.dst.into_vec())
            }
            3 => {
                let mut request = request(src);
                copier.run(&mut request).map(|_| request.dst.into_vec())
            }
            _ => in_parts_on_a_channel(&copier, src),
        };
        match result {
            Ok(got) => same(&got, &wanted).map(|()| worker.stats.pass(got.len()))?,
            Err(error) => {
                let needs_device = preference == Preference::RequireHardware;
                worker
                    .stats
                    .expect_error(&error, needs_device && error.kind() == ErrorKind::Unavailable)?
            }
        }
    }
    Ok(())
}

fn request(src: &[u8]) -> Request {
    Request::new(Task::COPY, src, Buffer::with_capacity(src.len()))
}

fn as_seen_in_chunks(copier: &Copier, src: &[u8], dst: &mut [u8]) -> Result<Vec<u8>> {
    let mut seen = Vec::new();
    copier.copy_chunked(0, src, dst, |chunk| {
        seen.extend_from_slice(&chunk.bytes());
        Ok(())
    })?;
    Ok(seen)
}

/// A part that is lost, or completes twice, changes what the parts add up to.
fn in_parts_on_a_channel(copier: &Copier, src: &[u8]) -> Result<Vec<u8>> {
    const PARTS: usize = 8;
    let (mut channel, mut parts) = (copier.channel(PARTS)?, Vec::new());
    let requests = (0..).zip(src.chunks(src.len() / PARTS + 1));
    channel.submit_batch(&mut requests.map(|(tag, part)| request(part).tag(tag)).collect());
    while channel.wait(PARTS, |done| parts.push(done)) > 0 {}
    parts.sort_by_key(|done| done.tag);
    let parts = parts.into_iter().map(|done| done.result.map(|_| done.dst.into_vec()));
    Ok(parts.collect::<Result<Vec<_>>>()?.concat())
}
