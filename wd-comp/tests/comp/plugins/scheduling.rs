use wd_comp::{
    Buffer, Codec, Engine, ErrorKind, Fallback, Format, Preference, Request, Verify,
    policy::NumaAffine,
};

use super::{PluginBuildDir, deflate, successes};

const PAGE: [u8; 4096] = [7; 4096];
const EACH_WAY: u64 = 40;

/// Sync calls, then as many in batches.
fn round_trips(codec: &Codec) {
    let judge = Codec::new(Format::Deflate).unwrap();
    let check = |packed: &[u8], len| assert_eq!(judge.decompress(packed).unwrap(), PAGE[..len]);
    let mut batch = Vec::new();
    for len in 0..EACH_WAY as usize {
        check(&codec.compress(&PAGE[..len]).unwrap(), len);
        batch.push(Request::compress(&PAGE[..len], Buffer::with_capacity(400)));
    }
    let (mut channel, mut left) = (codec.channel(64).unwrap(), batch.len());
    while left > 0 {
        channel.submit_batch(&mut batch);
        left -= channel.wait(64, |done| {
            done.result.unwrap();
            check(&done.dst, done.src.len());
        });
    }
}

fn fallbacks(codec: &Codec, cause: Fallback) -> u64 {
    codec.engine().stats().by_driver().into_iter().map(|(_, totals)| totals.fallbacks[cause]).sum()
}

#[test]
fn both_shapes_work_with_this_header_and_with_a_later_one() {
    let build_dir = PluginBuildDir::new();
    for growth in ["GROWTH=0", "GROWTH=24"] {
        for (shape, preference) in
            [("COMPUTE", Preference::Auto), ("QUEUE", Preference::RequireHardware)]
        {
            let engine = Engine::builder().plugin(build_dir.stored(&[shape, growth]));
            let codec = deflate(engine, preference).unwrap();
            round_trips(&codec);
            let error = codec.compress_into(&PAGE, &mut [0; 100]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutputFull);
            assert_eq!(successes(codec.engine()), [("stored", 2 * EACH_WAY)], "{shape} {growth}");
        }
    }
}

#[test]
fn what_a_plugin_does_not_accept_stays_on_the_cpu() {
    let build_dir = PluginBuildDir::new();
    let engine = Engine::builder().plugin(build_dir.stored(&[])).build().unwrap();
    let builder = || Codec::builder(Format::Deflate).engine(&engine);
    for other in [
        builder().level(5),
        builder().dictionary(&b"abc"[..]),
        builder().window_bits(9),
        builder().max_window_bits(20),
    ] {
        other.build().unwrap().compress(&PAGE).unwrap();
    }
    builder().build().unwrap().compress(&[0; 65536]).unwrap();
    assert_eq!(successes(&engine), [("cpu", 5)]);
}

#[test]
fn the_highest_rank_gets_the_work() {
    let build_dir = PluginBuildDir::new();
    for shape in ["COMPUTE", "QUEUE"] {
        let mut engine = Engine::builder().policy(NumaAffine);
        for (name, rank) in [("low", 1), ("high", 9), ("middle", 5)] {
            let macros = [format!("NAME={name:?}"), format!("IN_PROBE=device.rank = {rank}")];
            engine = engine.plugin(build_dir.stored(&[shape, &macros[0], &macros[1]]));
        }
        let codec = deflate(engine, Preference::Auto).unwrap();
        (0..5).for_each(|_| drop(codec.compress(&PAGE).unwrap()));
        assert_eq!(successes(codec.engine()), [("high", 5)], "{shape}");
    }
}

#[test]
fn the_cpu_takes_over_what_a_compute_plugin_fails_at() {
    let build_dir = PluginBuildDir::new();
    for defect in ["status = WD_DECLINED", "status = 1234", "produced = -1", "consumed += 1"] {
        // On a node, it is listed after the CPU driver.
        let macros = [&format!("AFTER_JOB=result->{defect}"), "IN_PROBE=device.node = 0"];
        let codec =
            deflate(Engine::builder().plugin(build_dir.stored(&macros)), Preference::Auto).unwrap();
        round_trips(&codec);
        assert_eq!(successes(codec.engine()), [("cpu", 2 * EACH_WAY), ("stored", 0)], "{defect}");
        assert_eq!(fallbacks(&codec, Fallback::Declined), 2 * EACH_WAY);
    }
}

#[test]
fn verification_catches_a_plugin_s_wrong_bytes() {
    let build_dir = PluginBuildDir::new();
    for shape in ["COMPUTE", "QUEUE"] {
        let file = build_dir.stored(&[shape, "AFTER_JOB=job->dst[len + 4] ^= 1"]);
        let codec = Codec::builder(Format::Deflate).preference(match shape {
            "QUEUE" => Preference::PreferHardware,
            _ => Preference::Auto,
        });
        let engine = Engine::builder().contexts(1).plugin(file).build().unwrap();
        let codec = codec.engine(&engine).verify(Verify::Always).build().unwrap();
        round_trips(&codec);
        assert!(fallbacks(&codec, Fallback::WrongOutput) >= 2, "{shape}");
    }
}

#[test]
fn a_queue_plugin_s_tags_and_lengths_are_checked() {
    let build_dir = PluginBuildDir::new();
    for (defect, cause) in [
        ("AFTER_JOB=result->tag ^= 1 << 20", "a job that it does not have"),
        ("AFTER_JOB=result->produced = job->dst_len + 1", "impossible lengths"),
        ("OVERCOUNT", "more jobs than fit"),
    ] {
        let engine = || Engine::builder().contexts(1).plugin(build_dir.stored(&["QUEUE", defect]));
        let codec = deflate(engine(), Preference::PreferHardware).unwrap();
        round_trips(&codec);
        assert!(fallbacks(&codec, Fallback::Lost) >= 2, "{defect}");
        let strict = deflate(engine(), Preference::RequireHardware).unwrap();
        let error = strict.compress(&PAGE).unwrap_err();
        assert!(
            error.cause().starts_with("stored-0: ") && error.cause().contains(cause),
            "{error}"
        );
    }
}
