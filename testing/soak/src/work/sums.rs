//! Checksums of slices, and of pieces that are summed apart and combined.

use crc::{CRC_32_ISCSI, CRC_64_NVME, Crc};
use wd_sum::{Algorithm, Checksummer, ErrorKind, Preference, Result};

use super::{SoakWorker, test_codec::PREFERENCES};
use crate::{
    check::{SoakResult, require},
    data::{pick, piece},
};

pub fn run_once(worker: &mut SoakWorker) -> SoakResult {
    let (testbed, rng) = (worker.testbed, &mut worker.rng);
    let machine = if rng.u8(..4) == 0 { &testbed.corrupting } else { &testbed.machine };
    let (bytes, preference) =
        (piece(rng, &[2, 4096, 64 << 10, 400 << 10]), pick(rng, &PREFERENCES));
    let needs_device = preference == Preference::RequireHardware;
    // DSA has only CRC-32C.
    let (algorithm, wanted) = match rng.u8(..4) {
        0 if !needs_device => (Algorithm::Crc32, crc32fast::hash(bytes).into()),
        1 if !needs_device => (Algorithm::Crc64Nvme, Crc::<u64>::new(&CRC_64_NVME).checksum(bytes)),
        _ => (Algorithm::Crc32c, Crc::<u32>::new(&CRC_32_ISCSI).checksum(bytes).into()),
    };
    let summer = Checksummer::builder(algorithm).engine(&machine.engine).verify(machine.verify);
    let result = summer.preference(preference).build().and_then(|summer| match rng.bool() {
        true => summer.checksum(bytes),
        false => in_pieces(&summer, bytes),
    });
    match result {
        Ok(got) => {
            require(got == wanted, "a wrong checksum").map(|()| worker.stats.pass(bytes.len()))
        }
        Err(error) => worker
            .stats
            .expect_error(&error, needs_device && error.kind() == ErrorKind::Unavailable),
    }
}

fn in_pieces(summer: &Checksummer, bytes: &[u8]) -> Result<u64> {
    let pieces = bytes.chunks(bytes.len() / 8 + 1);
    let futures = Vec::from_iter(pieces.map(|piece| summer.submit(summer.request(piece))));
    futures.into_iter().try_fold(0, |before, future| {
        let done = future.wait();
        Ok(summer.algorithm().combine(before, done.result?.detail, done.src.len() as u64))
    })
}
