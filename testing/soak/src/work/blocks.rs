//! Sync calls.

use wd_comp::{Codec, Result};

use super::{SoakWorker, test_codec::TestCodec, tracker::LENGTHS};
use crate::{
    check::{SoakResult, decodes_to, same},
    data::piece,
};

pub fn run_once(worker: &mut SoakWorker, test_codec: &TestCodec) -> SoakResult {
    for _ in 0..worker.rng.usize(1..16) {
        let plain = piece(&mut worker.rng, &LENGTHS);
        match round_trip(&test_codec.codec, plain, worker.rng.bool()) {
            Ok((packed, unpacked)) => {
                decodes_to(test_codec.codec.format(), &packed, plain)?;
                same(&unpacked, plain)?;
                worker.stats.pass(plain.len());
            }
            Err(error) => worker.stats.expect_error(&error, test_codec.may_fail_with(&error))?,
        }
    }
    Ok(())
}

fn round_trip(codec: &Codec, plain: &[u8], allocates: bool) -> Result<(Vec<u8>, Vec<u8>)> {
    if allocates {
        let packed = codec.compress(plain)?;
        return codec.decompress(&packed).map(|unpacked| (packed, unpacked));
    }
    let (mut packed, mut unpacked) = (vec![0; codec.bound(plain.len())], vec![0; plain.len()]);
    let len = codec.compress_into(plain, &mut packed)?;
    packed.truncate(len);
    let len = codec.decompress_into(&packed, &mut unpacked)?;
    unpacked.truncate(len);
    Ok((packed, unpacked))
}
