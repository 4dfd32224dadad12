//! wd's decoder for whole buffers, against zlib-rs.
#![no_main]

use libfuzzer_sys::fuzz_target;
use wd_core::{
    comp::{Format, Setup, Task},
    driver::{Call, Compute},
};
use wd_driver_cpu::Cpu;
use zlib_rs::{Inflate, InflateFlush, Status};

fuzz_target!(|case: (u16, &[u8])| {
    let (room, packed) = case;
    let (mut ours, mut theirs) = (vec![0; room.into()], vec![0; room.into()]);
    let mut zlib = Inflate::new(false, 15);
    let has_ended =
        zlib.decompress(packed, &mut theirs, InflateFlush::NoFlush) == Ok(Status::StreamEnd);
    let packed = if has_ended { &packed[..zlib.total_in() as usize] } else { packed };
    let result =
        Cpu.run(Call::new(&Setup::new(Format::Deflate), Task::Decompress, packed, &mut ours));
    let plain = result.ok().map(|outcome| &ours[..outcome.produced]);
    assert_eq!(plain, has_ended.then(|| &theirs[..zlib.total_out() as usize]));
});
