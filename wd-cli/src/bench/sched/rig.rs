//! Engines on model devices, and a loop that keeps them busy.

use std::time::{Duration, Instant};

use wd_comp::{
    Buffer, Codec, CodecBuilder, Engine, EngineBuilder, Format, Preference, Request, Verify,
    drivers::Zip,
};
use wd_driver_sim::{Model, Sim};

use crate::problem::Result;

pub const BATCH: usize = 16;
const DEPTH: usize = 64;

/// A device each of whose queues does `mb_per_s`. With 0 it takes no time.
pub fn model(mb_per_s: u64) -> Model {
    Model::new().null(true).queues(256).service(Duration::ZERO, mb_per_s * 1_000_000)
}

/// An engine whose only hardware is `models`.
pub fn engine(models: impl IntoIterator<Item = Model>) -> Result<EngineBuilder> {
    let sim = models.into_iter().fold(Sim::builder(), |sim, model| sim.device(model)).build()?;
    Ok(Engine::builder().builtin_drivers(false).driver(Zip::on(sim)))
}

/// Verification is off, because the model devices write no output.
pub fn codec(engine: &Engine) -> CodecBuilder {
    Codec::builder(Format::Zlib).engine(engine).verify(Verify::Never)
}

pub fn on_hardware(engine: &Engine) -> CodecBuilder {
    codec(engine).preference(Preference::RequireHardware)
}

pub fn request(block: &[u8]) -> Request {
    Request::compress(block, Buffer::with_capacity(Format::Zlib.bound(block.len())))
}

/// Keeps a channel full from this thread while `keep_running` says so. Returns the MB/s up to then.
pub fn saturate(
    codec: &Codec,
    block: &[u8],
    keep_running: impl Fn(Duration) -> bool,
) -> Result<f64> {
    let mut channel = codec.channel(DEPTH)?;
    let mut idle: Vec<_> = (0..DEPTH).map(|_| request(block)).collect();
    let (mut batch, mut bytes, mut failure) = (Vec::with_capacity(BATCH), 0, None);
    let start = Instant::now();
    while bytes == 0 || keep_running(start.elapsed()) {
        while let Some(first) = idle.len().checked_sub(BATCH) {
            batch.extend(idle.drain(first..));
            channel.submit_batch(&mut batch);
        }
        channel.wait(DEPTH, |done| {
            match done.result {
                Ok(outcome) => bytes += outcome.consumed,
                Err(error) => failure = Some(error),
            }
            idle.push(Request::compress(done.src, done.dst));
        });
        if let Some(error) = failure {
            return Err(error.into());
        }
    }
    Ok(bytes as f64 / 1e6 / start.elapsed().as_secs_f64())
}
