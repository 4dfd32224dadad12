//! A modelled device, seeded data and the independent codec.

use std::{thread, time::Duration};

use fastrand::Rng;
use libdeflater::{CompressionLvl, Compressor, Decompressor};
use wd_core::{
    Buffer, ErrorKind, Request,
    comp::{Format, Setup, Task},
};
use wd_driver_hisi::{Direct, Zip, ZipDevice};
use wd_driver_sim::{Counters, Model, Sim};

pub const FORMATS: [Format; 3] = [Format::Deflate, Format::Zlib, Format::Gzip];
pub const MIB: usize = 1 << 20;

/// Dropping it asserts that the driver broke no rule.
pub struct Rig {
    pub sim: Sim,
    pub device: ZipDevice,
}

impl Rig {
    pub fn new(model: Model) -> Self {
        let sim = Sim::builder().device(model).build().unwrap();
        Self { device: Zip::on(sim.clone()).first_device().unwrap(), sim }
    }

    pub fn api(version: u32) -> Self {
        Self::new(Model::new().api(version))
    }

    pub fn decodable_formats(&self) -> impl Iterator<Item = Format> {
        FORMATS.into_iter().filter(|format| self.device.description().offers(format.name()))
    }

    pub fn counters(&self) -> Counters {
        self.sim.device(0).counters()
    }

    pub fn open(&self, format: Format, task: Task) -> Direct {
        let mut queue = Direct::open(&self.device, Setup::new(format), task).unwrap();
        // Under emulation, the model needs more than the default for 8 MiB.
        queue.set_timeout(Duration::from_secs(120));
        queue
    }

    pub fn pack(&self, format: Format, src: &[u8], room: usize) -> Result<Vec<u8>, ErrorKind> {
        run(&mut self.open(format, Task::Compress), Task::Compress, src, room)
    }

    pub fn unpack(&self, format: Format, src: &[u8], room: usize) -> Result<Vec<u8>, ErrorKind> {
        run(&mut self.open(format, Task::Decompress), Task::Decompress, src, room)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let violations = self.sim.violations();
        assert!(thread::panicking() || violations.is_empty(), "{violations:#?}");
    }
}

pub fn run(queue: &mut Direct, task: Task, src: &[u8], room: usize) -> Result<Vec<u8>, ErrorKind> {
    let mut request = Request::new(task, src, Buffer::with_capacity(room));
    let outcome = queue.run(&mut request).map_err(|error| error.kind())?;
    assert_eq!((outcome.consumed, outcome.produced), (src.len(), request.dst.len()));
    Ok(request.dst.into_vec())
}

pub fn noise(len: usize) -> Vec<u8> {
    let mut data = vec![0; len];
    Rng::with_seed(len as u64).fill(&mut data);
    data
}

/// Noise and repeats of what came before, in stretches.
pub fn sample(len: usize) -> Vec<u8> {
    let (mut rng, mut data) = (Rng::with_seed(len as u64), Vec::new());
    while data.len() < len {
        data.extend((0..rng.usize(1..12)).map(|_| rng.u8(..)));
        let start = data.len() - rng.usize(1..=data.len().min(30_000));
        data.extend_from_within(start..data.len().min(start + len / 20).min(start + 2000));
    }
    data.truncate(len);
    data
}

pub fn pack(format: Format, plain: &[u8]) -> Vec<u8> {
    let mut codec = Compressor::new(CompressionLvl::fastest());
    let mut packed = vec![0; format.bound(plain.len())];
    let len = match format {
        Format::Gzip => codec.gzip_compress(plain, &mut packed),
        Format::Zlib => codec.zlib_compress(plain, &mut packed),
        _ => codec.deflate_compress(plain, &mut packed),
    };
    packed.truncate(len.unwrap());
    packed
}

/// libdeflate reads only the first member, so this also shows that there is just one.
#[track_caller]
pub fn assert_holds(format: Format, packed: &[u8], plain: &[u8]) {
    let (mut codec, mut decoded) = (Decompressor::new(), vec![0; plain.len()]);
    let len = match format {
        Format::Gzip => codec.gzip_decompress(packed, &mut decoded),
        Format::Zlib => codec.zlib_decompress(packed, &mut decoded),
        _ => codec.deflate_decompress(packed, &mut decoded),
    };
    assert_eq!(len, Ok(plain.len()), "{format}");
    assert!(decoded == plain, "{format}, {} bytes", plain.len());
}

/// A gzip member whose header has the fields that `flags` names.
pub fn gzip_with_fields(flags: u8, plain: &[u8]) -> Vec<u8> {
    let mut member = vec![0x1f, 0x8b, 8, flags, 1, 2, 3, 4, 0, 3];
    let fields: [(u8, &[u8]); 3] = [(4, b"\x06\0wd\x02\0\0\0"), (8, b"caf\xe9\0"), (16, b"note\0")];
    for (flag, field) in fields {
        member.extend(field.iter().filter(|_| flags & flag != 0));
    }
    if flags & 2 != 0 {
        member.extend((libdeflater::crc32(&member) as u16).to_le_bytes());
    }
    member.extend(&pack(Format::Gzip, plain)[10..]);
    member
}
