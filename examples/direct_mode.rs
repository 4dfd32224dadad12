//! Compresses and decompresses on accelerator queues of one's own, with no engine and no policy.

use wd_core::{
    Buffer, Request, Result,
    comp::{Format, Setup, Task},
};
use wd_driver_hisi::{Direct, Zip};
use wd_driver_sim::{Model, Sim};

/// A queue works in one direction only, so a round trip takes two.
fn open_queues(zip: &Zip) -> Result<(String, Direct, Direct)> {
    let device = zip.first_device()?;
    let open = |task| Direct::open(&device, Setup::new(Format::Gzip), task);
    Ok((device.description().name.clone(), open(Task::Compress)?, open(Task::Decompress)?))
}

fn main() -> Result<()> {
    let (name, mut compressor, mut decompressor) = match open_queues(&Zip::new()) {
        Ok(opened) => {
            println!("using a real device");
            opened
        }
        Err(cause) => {
            println!("using the simulator, for want of a real device ({})", cause.cause());
            open_queues(&Zip::on(Sim::builder().device(Model::new()).build()?))?
        }
    };

    let text = b"one queue, one request at a time. ".repeat(1000);
    let room = Buffer::with_capacity(Format::Gzip.bound(text.len()));
    let mut packing = Request::compress(&text[..], room);
    let packed = compressor.run(&mut packing)?.produced;

    let mut unpacking = Request::decompress(packing.dst, Buffer::with_capacity(text.len()));
    decompressor.run(&mut unpacking)?;
    assert!(*unpacking.dst == text);
    println!("{name} made {packed} bytes of {}, and restored them", text.len());
    Ok(())
}
