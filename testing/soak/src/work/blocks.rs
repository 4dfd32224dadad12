//! Sync calls.

use wd_comp::{Codec, Result};

use super::{Worker, orders::LENGTHS, subject::Subject};
use crate::{
    check::{Checked, decodes_to, same},
    data::piece,
};

pub fn play(worker: &mut Worker, subject: &Subject) -> Checked {
    for _ in 0..worker.rng.usize(1..16) {
        let plain = piece(&mut worker.rng, &LENGTHS);
        match round_trip(&subject.codec, plain, worker.rng.bool()) {
            Ok((packed, unpacked)) => {
                decodes_to(subject.codec.format(), &packed, plain)?;
                same(&unpacked, plain)?;
                worker.tally.pass(plain.len());
            }
            Err(error) => worker.tally.excuse(&error, subject.may_fail_with(&error))?,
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
