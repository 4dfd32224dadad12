//! The HiSilicon driver on the device model, with no CPU to fall back on. The CPU codec judges.

use wd_comp::{
    Buffer, BufferPool, Codec, Engine, ErrorKind, Format, Preference, Request, drivers::Zip,
};
use wd_driver_sim::{Fault, Model, Sim};

use crate::data::{MIB, dribble, mixed, noise, pack_stream, unpack_stream};

/// v2 cannot decode raw deflate.
const CASES: [(u32, Format); 5] = [
    (2, Format::Zlib),
    (2, Format::Gzip),
    (3, Format::Deflate),
    (3, Format::Zlib),
    (3, Format::Gzip),
];

fn cpu(format: Format) -> Codec {
    Codec::builder(format).preference(Preference::CpuOnly).build().unwrap()
}

/// Runs `work` on two devices with short rings, and asserts that they were used by the rules.
fn on_hardware(api: u32, format: Format, work: impl FnOnce(&Codec)) {
    let model = || Model::new().api(api).depth(16);
    let sim = Sim::builder().device(model()).device(model()).build().unwrap();
    let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(sim.clone()));
    let codec = Codec::builder(format).preference(Preference::RequireHardware);
    work(&codec.engine(&engine.build().unwrap()).build().unwrap());
    assert_eq!(sim.violations(), [""; 0]);
    assert!((0..2).any(|device| sim.device(device).counters().descriptors > 0));
}

#[test]
fn blocks_go_to_and_from_the_cpu_codec() {
    for (api, format) in CASES {
        on_hardware(api, format, |codec| {
            let (cpu, zeros) = (cpu(format), vec![0; MIB]);
            for data in [vec![], mixed(1, 1), mixed(2, 4096), noise(3, 70_000), zeros] {
                assert!(cpu.decompress(&codec.compress(&data).unwrap()).unwrap() == data);
                assert!(codec.decompress(&cpu.compress(&data).unwrap()).unwrap() == data);
            }
            let full = codec.compress_into(&noise(4, 4096), &mut [0; 3000]).unwrap_err();
            assert_eq!(full.kind(), ErrorKind::OutputFull);
            let packed = cpu.compress(&mixed(5, 4096)).unwrap();
            let cut = codec.decompress(&packed[..packed.len() - 1]).unwrap_err();
            assert_eq!(cut.kind(), ErrorKind::Truncated);
        });
    }
}

#[test]
fn a_busy_direction_hands_the_only_queue_over() {
    let model = Model::new().queues(1).service(std::time::Duration::from_micros(200), 1 << 30);
    let sim = Sim::builder().device(model).build().unwrap();
    let engine = Engine::builder().driver(Zip::on(sim.clone())).build().unwrap();
    let gzip = Codec::builder(Format::Gzip).preference(Preference::RequireHardware);
    let gzip = gzip.verify(wd_comp::Verify::Never).engine(&engine).build().unwrap();
    let (data, mut channel) = (mixed(1, 4096), gzip.channel(8).unwrap());
    let packed = cpu(Format::Gzip).compress(&data).unwrap();
    let request = || Request::compress(data.clone(), Buffer::with_capacity(8192));
    while channel.submit(request()).is_ok() {}
    std::thread::scope(|scope| {
        let reader = scope
            .spawn(|| (0..10).for_each(|_| assert!(gzip.decompress(&packed).unwrap() == data)));
        // The channel is never empty.
        while !reader.is_finished() {
            channel.wait(1, |done| assert!(done.result.is_ok(), "{done:?}"));
            channel.submit(request()).unwrap();
        }
    });
    assert_eq!(sim.violations(), [""; 0]);
}

#[test]
fn one_queue_serves_both_directions_in_turn() {
    let sim = Sim::builder().device(Model::new().queues(1)).build().unwrap();
    let engine =
        Engine::builder().driver(Zip::on(sim.clone())).idle_timeout(std::time::Duration::MAX);
    let gzip = Codec::builder(Format::Gzip).preference(Preference::RequireHardware);
    let gzip = gzip.engine(&engine.build().unwrap()).build().unwrap();
    assert_eq!(sim.device(0).counters().open_queues, 0);
    for data in [mixed(1, 4096), mixed(2, MIB), mixed(3, MIB)] {
        assert!(gzip.decompress(&gzip.compress(&data).unwrap()).unwrap() == data);
    }
}

#[test]
fn run_works_in_place_on_pool_buffers() {
    let (pool, data) = (BufferPool::builder(8192, 2).build().unwrap(), mixed(6, 4096));
    for (api, format) in CASES {
        on_hardware(api, format, |codec| {
            let mut request = Request::compress(pool.take().unwrap(), pool.take().unwrap());
            request.src.set_len(data.len());
            request.src.copy_from_slice(&data);
            let address = request.dst.as_ptr();
            assert_eq!(codec.run(&mut request).unwrap(), request.dst.len());
            assert_eq!(request.dst.as_ptr(), address);
            assert!(cpu(format).decompress(&request.dst).unwrap() == data);

            request.src.fill(0);
            let mut request = Request::decompress(request.dst, request.src);
            codec.run(&mut request).unwrap();
            assert!(*request.dst == data);
        });
        assert_eq!(pool.available(), 2);
    }
}

#[test]
fn a_channel_deeper_than_the_rings_completes_each_request_once() {
    for (api, format) in CASES {
        on_hardware(api, format, |codec| {
            let (cpu, page) = (cpu(format), |tag: u64| mixed(tag, 5 * tag as usize));
            let request = |tag: u64| match tag % 2 {
                0 => Request::compress(page(tag), Buffer::with_capacity(2000)),
                _ => Request::decompress(cpu.compress(&page(tag)).unwrap(), vec![0; 2000]),
            };
            let mut waiting: Vec<_> = (0..200).map(|tag| request(tag).tag(tag)).collect();
            let (mut channel, mut tags) = (codec.channel(100).unwrap(), Vec::new());
            while tags.len() < 200 {
                channel.submit_batch(&mut waiting);
                channel.wait(100, |done| {
                    assert_eq!((done.driver, done.result.is_ok()), ("hisi_zip", true));
                    let plain = match done.tag % 2 {
                        0 => cpu.decompress(&done.dst).unwrap(),
                        _ => done.dst.to_vec(),
                    };
                    assert!(plain == page(done.tag));
                    tags.push(done.tag);
                });
            }
            tags.sort_unstable();
            assert!(tags.into_iter().eq(0..200));
        });
    }
}

#[test]
fn a_stream_becomes_one_member() {
    let data = mixed(7, 2 * MIB + 77);
    for (api, format) in CASES.into_iter().chain([(2, Format::Deflate)]) {
        on_hardware(api, format, |codec| {
            let packed = pack_stream(codec, &data[..]);
            assert!(cpu(format).decompress(&packed).unwrap() == data);
            if format == Format::Gzip {
                // Were there several members, the last would count only its own bytes.
                assert_eq!(packed.last_chunk(), Some(&(data.len() as u32).to_le_bytes()));
            }
        });
    }
}

#[test]
fn streams_decode_from_a_slow_pipe() {
    let data = mixed(8, 600_000);
    for (api, format) in CASES {
        on_hardware(api, format, |codec| {
            let members = if format == Format::Gzip { 2 } else { 1 };
            let packed = cpu(format).compress(&data).unwrap().repeat(members);
            assert!(unpack_stream(codec, dribble(&packed, 5000)).unwrap() == data.repeat(members));
        });
    }
}

#[test]
fn quarantine_counts_the_stream_contexts_that_a_broken_queue_keeps() {
    let sim = Sim::builder().device(Model::new()).build().unwrap();
    let engine = Engine::builder().driver(Zip::on(sim.clone())).build().unwrap();
    let gzip = Codec::builder(Format::Gzip).preference(Preference::PreferHardware);
    let gzip = gzip.engine(&engine).build().unwrap();
    // Empty input cannot go as one descriptor, so it takes a context, which the queue keeps.
    gzip.compress(b"").unwrap();
    sim.device(0).inject(Fault::WrongTag);
    gzip.compress(b"tiny").unwrap();
    let contexts = engine.stats().contexts;
    let quarantined: u64 = contexts.iter().map(|context| context.totals.quarantined_bytes).sum();
    assert!((64 << 10..80 << 10).contains(&quarantined), "{quarantined}");
}
