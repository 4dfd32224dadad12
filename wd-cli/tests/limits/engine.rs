//! Engines, channels, buffers and the device model.

use std::{fs, time::Duration};

use wd_comp::{
    Buffer, BufferPool, Codec, EngineBuilder, Format, Mode, Preference, Terms, WaitMode, policy,
};
use wd_core::{
    Result,
    comp::{Setup, Task},
    fault,
};
use wd_driver_hisi::{Direct, Zip};
use wd_driver_sim::{Model, Sim};

use crate::{
    caps::{Caps, SMALL},
    rig::*,
    sandbox::Sandbox,
};

const COUNTS: [usize; 2] = [1, 1024];
const BAD_COUNTS: [usize; 3] = [0, 1025, usize::MAX];

fn works(builder: EngineBuilder) -> Result<()> {
    let gzip = Codec::builder(Format::Gzip).preference(Preference::PreferHardware);
    let gzip = gzip.engine(&builder.build()?).build()?;
    assert_eq!(gzip.decompress(&gzip.compress(b"hello")?)?, b"hello");
    fill_and_drain(&mut gzip.channel(8)?, 8);
    Ok(())
}

fn with_device() -> EngineBuilder {
    simulated(Model::new().queues(8).depth(16)).unwrap()
}

/// The stacks of 1024 threads would pass the cap: threads start only as they are needed.
#[test]
fn threads_and_pollers() {
    SMALL.run(|| {
        bounded("threads must be from 1 to 1024", &COUNTS, &BAD_COUNTS, |n| {
            works(engine().threads(n))
        });
        bounded("pollers must be from 1 to 1024", &COUNTS, &BAD_COUNTS, |n| {
            works(engine().pollers(0, n))
        });
    });
}

#[test]
fn contexts() {
    Caps { mib: 1024, ..SMALL }.run(|| {
        let cause = "contexts must be from 1 to 1024";
        bounded(cause, &COUNTS, &BAD_COUNTS, |n| works(with_device().contexts(n)));
        bounded(cause, &COUNTS, &BAD_COUNTS, |n| {
            works(with_device().contexts_on(0, Mode::Async, "compress", n))
        });
    });
}

#[test]
fn absurd_engine_settings_do_no_harm() {
    SMALL.run(|| {
        bounded("hang timeout", &AGES, &[Duration::ZERO], |time| {
            works(with_device().hang_timeout(time))
        });
        for builder in [
            with_device().hang_timeout(NANOSECOND),
            with_device().wait_mode(WaitMode::SpinThenSleep(AGES[1])),
            with_device().quarantine_limit(0),
            with_device().quarantine_limit(u64::MAX),
            with_device().contexts_on(u32::MAX, Mode::Async, "compress", 1),
            with_device().pollers(u32::MAX, 1),
            with_device().policy(policy::OnNode(u32::MAX)),
            with_device().policy(policy::Fixed(usize::MAX)),
        ] {
            works(builder).unwrap();
        }
    });
}

#[test]
fn channel_depth() {
    SMALL.run(|| {
        let gzip = codec(Format::Gzip).build().unwrap();
        bounded("depth must be from 1 to 65536", &[1, 65_536], &[0, 65_537, usize::MAX], |depth| {
            let mut channel = gzip.channel(depth)?;
            for (tag, time) in AGES.into_iter().enumerate().take(depth) {
                channel.submit_with(page(tag), Terms::new().timeout(time)).unwrap();
            }
            drain(&mut channel, depth.min(AGES.len()));
            Ok(())
        });
    });
}

#[test]
fn memory_that_cannot_be_had_is_an_error() {
    SMALL.run(|| {
        let too_much = [SMALL.mib * MIB, 1 << 50, isize::MAX as usize - 256, usize::MAX];
        bounded(" bytes", &[MIB], &too_much, |len| Buffer::on_node(len, None).map(drop));
        bounded(" bytes", &[1000], &too_much, |count| {
            BufferPool::builder(1, count).build().map(drop)
        });
        bounded("below 1024", &[1023], &[1024, u32::MAX], |node| {
            Buffer::on_node(1, Some(node)).map(drop)
        });
    });
}

#[test]
fn device_model() {
    SMALL.run(|| {
        let works_on = |model| works(simulated(model)?);
        bounded("queues", &[0, 1024], &[1025, u32::MAX], |n| works_on(Model::new().queues(n)));
        bounded("depth", &[2, 32_768], &[1, 32_769, u32::MAX], |n| works_on(Model::new().depth(n)));
        bounded("api", &[2, u32::MAX], &[0, 1], |api| works_on(Model::new().api(api)));
        works_on(Model::new().node(u32::MAX).service(NANOSECOND, u64::MAX)).unwrap();
    });
}

#[test]
fn scattered_request() {
    SMALL.run(|| {
        let device = Zip::on(Sim::builder().device(Model::new()).build().unwrap()).first_device();
        let mut queue =
            Direct::open(&device.unwrap(), Setup::new(Format::Gzip), Task::Compress).unwrap();
        queue.set_timeout(Duration::MAX);
        let mut compress = |count, len| {
            let mut src = Vec::from_iter((0..count).map(|_| Buffer::from(vec![7; len])));
            let mut dst = [Buffer::with_capacity(8 * MIB)];
            queue.run_scattered(&mut src, &mut dst)?;
            assert!(codec(Format::Gzip).build()?.decompress(&dst[0])? == vec![7; count * len]);
            Ok(())
        };
        bounded("65280", &[65_280], &[65_281], |count| compress(count, 1));
        bounded("7 MiB", &[7 * MIB], &[7 * MIB + 1], |len| compress(1, len));
    });
}

#[test]
fn fault_file() {
    SMALL.run(|| {
        let path = Sandbox::new();
        let file = path.path("faults.yaml");
        bounded("1 MiB", &[MIB], &[MIB + 1], |len| {
            let entries = (10_000..).take(len / 16).map(|id| format!("  - id: {id}\n"));
            let mut text = format!("fault_config:\n{}", entries.collect::<String>()).into_bytes();
            text.resize(len, b'\n');
            fs::write(&file, text).unwrap();
            fault::load(&file)
        });
        bounded("1 MiB", &[], &["/dev/zero"], fault::load);
    });
}

#[test]
fn a_buffer_that_does_not_fit_is_an_error() {
    SMALL.run(|| {
        bounded("memory", &[0, MIB], &[SMALL.mib * MIB, usize::MAX], |len| {
            Buffer::try_with_capacity(len).map(|room| assert_eq!(room.capacity(), len))
        });
    });
}

#[test]
fn polling_alone_gets_work_done_without_the_memory_for_a_worker() {
    SMALL.run(|| {
        let _ballast = Buffer::with_capacity(wd_core::spare_memory().unwrap() - 16 * MIB);
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        let mut channel = codec(Format::Gzip).build().unwrap().channel(8).unwrap();
        (0..8).for_each(|tag| channel.submit(page(tag)).unwrap());
        let mut left = 8;
        while left > 0 {
            left -= channel.poll(8, |done| assert!(done.result.is_ok()));
        }
        assert_eq!(threads(), before);
    });
}
