//! Every way to decompress, and codecs on the device model.

use std::{
    io::{self, Cursor, Read, Write},
    time::Duration,
};

use wd_comp::{
    Codec, CodecBuilder, Engine, EngineBuilder, Error, ErrorKind, Format, Preference, Result,
    Summary, WaitMode,
    drivers::{Cpu, Zip},
};
use wd_driver_sim::{Model, Sim};

use crate::data::dribble;

/// Pushes `packed` in pieces of `piece` bytes, with `room` bytes for each call's output.
pub fn push(
    codec: &Codec,
    packed: &[u8],
    (piece, room): (usize, usize),
    plain: &mut Vec<u8>,
) -> Result<Summary> {
    let (mut decoder, mut room) = (codec.decoder()?, vec![0; room]);
    for mut piece in packed.chunks(piece) {
        while !piece.is_empty() {
            let step = decoder.decode(piece, &mut room)?;
            assert!(step.consumed + step.produced > 0);
            plain.extend_from_slice(&room[..step.produced]);
            piece = &piece[step.consumed..];
        }
    }
    loop {
        let step = decoder.finish(&mut room)?;
        plain.extend_from_slice(&room[..step.produced]);
        if step.ended {
            return Ok(decoder.summary());
        }
    }
}

pub fn wd_error(error: io::Error) -> Error {
    error.downcast().unwrap()
}

pub type Way = fn(&Codec, &[u8], &mut Vec<u8>) -> Result<Summary>;

pub const STREAM_WAYS: [(&str, Way); 6] = [
    ("stream", |codec, packed, plain| codec.decompress_stream(packed, plain)),
    ("pipe", |codec, packed, plain| codec.decompress_stream(dribble(packed, 3000), plain)),
    ("file", |codec, packed, plain| codec.decompress_seekable(Cursor::new(packed), plain)),
    ("push", |codec, packed, plain| push(codec, packed, (4099, 1021), plain)),
    ("reader", |codec, packed, plain| {
        let mut reader = codec.reader(dribble(packed, 3000))?;
        reader.read_to_end(plain).map_err(wd_error)?;
        Ok(reader.summary())
    }),
    ("writer", |codec, packed, plain| {
        let mut writer = codec.decompressing_writer(plain)?;
        packed.chunks(777).try_for_each(|piece| writer.write_all(piece)).map_err(wd_error)?;
        Ok(writer.finish()?.1)
    }),
];

pub const BYTE_BY_BYTE: (&str, Way) =
    ("bytes", |codec, packed, plain| push(codec, packed, (1, 1), plain));

/// The result of a whole-buffer call, which every kind of stream must share.
pub fn every_way(codec: &Codec, packed: &[u8]) -> Result<Vec<u8>, ErrorKind> {
    let whole = codec.decompress(packed);
    for (name, way) in STREAM_WAYS.into_iter().chain([BYTE_BY_BYTE]) {
        let mut plain = Vec::new();
        match (way(codec, packed, &mut plain), &whole) {
            (Ok(summary), Ok(whole)) => {
                let totals = (packed.len() as u64, plain.len() as u64);
                assert!(plain == *whole && !summary.trailing_garbage, "{name}");
                assert_eq!((summary.bytes_in, summary.bytes_out), totals, "{name}");
            }
            (Err(error), Err(whole)) => assert_eq!(error.kind(), whole.kind(), "{name}: {error}"),
            (stream, _) => panic!("{name} gave {stream:?}, against {:?}", whole.as_ref().err()),
        }
    }
    whole.map_err(|error| error.kind())
}

pub fn devices(count: usize) -> Sim {
    (0..count).fold(Sim::builder(), |sim, _| sim.device(Model::new().depth(16))).build().unwrap()
}

pub fn engine_on(sim: &Sim) -> EngineBuilder {
    // Spinning would take the core that the model needs.
    let engine = Engine::builder().wait_mode(WaitMode::Sleep);
    engine.builtin_drivers(false).driver(Zip::on(sim.clone())).driver(Cpu)
}

pub fn on_model(sim: &Sim, format: Format, preference: Preference) -> CodecBuilder {
    Codec::builder(format).preference(preference).engine(&engine_on(sim).build().unwrap())
}

/// A codec that prefers hardware, and soon gives up on a hung device.
pub fn impatient(sim: &Sim, format: Format) -> Codec {
    let engine = engine_on(sim).hang_timeout(Duration::from_millis(400)).build().unwrap();
    Codec::builder(format).preference(Preference::PreferHardware).engine(&engine).build().unwrap()
}

pub fn fallbacks(codec: &Codec) -> u64 {
    codec.engine().stats().by_driver().iter().map(|(_, totals)| totals.fallbacks.total()).sum()
}
