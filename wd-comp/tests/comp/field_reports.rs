//! One test for each kind of fault that users of similar systems have met.

use std::{
    env, fs,
    io::{self, Write},
    process::Command,
    thread,
    time::Duration,
};

use nix::{
    sys::wait::{WaitStatus, waitpid},
    unistd::{ForkResult, alarm, fork},
};
use wd_comp::{
    Codec, Engine, ErrorKind, Format,
    Preference::{PreferHardware, RequireHardware},
    Result,
    drivers::Zip,
};
use wd_core::uacce::{Description, QueueFile, System};
use wd_driver_sim::{Fault, Model, Sim};
use zlib_rs::{Inflate, InflateFlush, Status};

use crate::{data::*, ways::*};

fn hardware(sim: &Sim, format: Format) -> Codec {
    on_model(sim, format, RequireHardware).build().unwrap()
}

/// Each format on the CPU, and those that it has on the device model.
fn all_engines() -> impl Iterator<Item = Codec> {
    let on_device = STREAM_FORMATS.into_iter().filter(|format| format.is_deflate());
    STREAM_FORMATS.map(codec).into_iter().chain(on_device.map(|it| hardware(&devices(1), it)))
}

/// Whether zlib, which stops after one member, gets `plain` from all of `packed`.
fn zlib_reads(format: Format, packed: &[u8], plain: &[u8]) -> bool {
    let mut inflate = Inflate::new(true, if format == Format::Gzip { 31 } else { 15 });
    let mut output = vec![0; plain.len()];
    inflate.decompress(packed, &mut output, InflateFlush::Finish) == Ok(Status::StreamEnd)
        && inflate.total_in() == packed.len() as u64
        && output == plain
}

fn round_trips(codec: &Codec) -> bool {
    let plain = mixed(1, 20_000);
    codec.decompress(&codec.compress(&plain).unwrap()).unwrap() == plain
}

#[test]
fn a_late_device_does_not_touch_the_fallbacks_buffer() {
    let (sim, plain, mut packed) = (devices(1), mixed(1, 4096), [0; 8192]);
    let gzip = impatient(&sim, Format::Gzip);
    sim.device(0).inject_after(0, Fault::LateWrite { delay: Duration::from_secs(3600) });
    let len = gzip.compress_into(&plain, &mut packed).unwrap();
    sim.device(0).flush_late_writes();
    assert!(sim.device(0).counters().late_writes > 0);
    assert!(zlib_reads(Format::Gzip, &packed[..len], &plain));
}

#[test]
fn failover_in_a_stream_yields_no_junk() {
    let (sim, plain) = (devices(1), mixed(2, MIB));
    let packed = codec(Format::Deflate).compress(&plain).unwrap();
    let deflate = on_model(&sim, Format::Deflate, PreferHardware).build().unwrap();
    sim.device(0).inject_after(2, Fault::Reset);
    assert!(unpack_stream(&deflate, &packed[..]).unwrap() == plain && fallbacks(&deflate) > 0);
}

#[test]
fn no_free_queue_is_not_called_corruption() {
    let sim = devices(1);
    sim.device(0).inject(Fault::BusyOpen { times: 10_000 });
    let packed = codec(Format::Gzip).compress(b"sound").unwrap();
    let gzip = on_model(&sim, Format::Gzip, RequireHardware).build();
    let error = gzip.and_then(|gzip| gzip.decompress(&packed)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
}

#[test]
fn hardware_output_is_portable() {
    for (format, plain) in [(Format::Gzip, mixed(3, 70_000)), (Format::Zlib, mixed(4, 70_000))] {
        assert!(zlib_reads(
            format,
            &hardware(&devices(1), format).compress(&plain).unwrap(),
            &plain
        ));
    }
}

#[test]
fn chunking_does_not_change_the_format() {
    // More than one descriptor takes.
    let (gzip, plain) = (hardware(&devices(1), Format::Gzip), mixed(5, 1000).repeat(9000));
    assert!(zlib_reads(Format::Gzip, &gzip.compress(&plain).unwrap(), &plain));
    assert!(zlib_reads(Format::Gzip, &pack_stream(&gzip, &plain[..]), &plain));
}

#[test]
fn capped_output_is_not_overrun() {
    for codec in all_engines() {
        let mut room = [0xaa; 9000];
        let error = codec.compress_into(&noise(6, 8192), &mut room[..7168]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutputFull);
        assert!(room[7168..].iter().all(|&byte| byte == 0xaa));
    }
}

#[test]
fn success_leaves_no_input_over() {
    for codec in all_engines() {
        let packed = [&codec.compress(b"data").unwrap()[..], b"more"].concat();
        let error = codec.decompress_into(&packed, &mut [0; 1000]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TrailingData);
    }
}

#[test]
fn fallback_is_not_silent() {
    let sim = devices(1);
    let gzip = on_model(&sim, Format::Gzip, PreferHardware).build().unwrap();
    let on_cpu =
        || gzip.engine().stats().by_driver().iter().any(|it| it.0 == "cpu" && it.1.requests > 0);
    assert!(round_trips(&gzip) && !on_cpu() && fallbacks(&gzip) == 0);
    sim.device(0).inject(Fault::Remove);
    assert!(round_trips(&gzip) && on_cpu() && fallbacks(&gzip) > 0);
}

#[test]
fn a_lack_of_permission_names_its_cause_and_remedy() {
    #[derive(Debug)]
    struct RootOnly(Sim);
    impl System for RootOnly {
        fn devices(&self) -> Vec<Result<Description>> {
            self.0.devices()
        }
        fn open(&self, _: &Description) -> io::Result<Box<dyn QueueFile>> {
            Err(io::Error::from_raw_os_error(libc::EACCES))
        }
        fn is_simulated(&self) -> bool {
            true
        }
    }
    let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(RootOnly(devices(1))));
    let gzip = Codec::builder(Format::Gzip).engine(&engine.build().unwrap()).build();
    let error = gzip.unwrap_err().to_string();
    assert!(error.contains("permission denied on /dev/hisi_zip-0") && error.contains("udev"));
}

#[test]
fn handles_share_no_global_state() {
    let sim = devices(1);
    let (closed, shared) = (hardware(&sim, Format::Gzip), hardware(&sim, Format::Gzip));
    assert!(round_trips(&closed));
    drop(closed);
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| assert!(round_trips(&shared)))));
}

#[test]
#[allow(unsafe_code)]
fn a_forked_worker_uses_its_masters_codec() {
    // Another test's thread may hold a lock at the fork, so this one runs again by itself.
    if env::var_os("WD_TEST_IS_ALONE").is_none() {
        let mut alone = Command::new(env::current_exe().unwrap());
        alone.arg("a_forked_worker_uses_its_masters_codec").env("WD_TEST_IS_ALONE", "1");
        let report = String::from_utf8(alone.output().unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let (gzip, plain) = (on_threads(Format::Gzip, 2), mixed(7, 2 * MIB));
    let works = || zlib_reads(Format::Gzip, &pack_stream(&gzip, &plain[..]), &plain);
    assert!(works());
    // SAFETY: the only other threads are the engine's, which a child never waits for.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        alarm::set(120);
        let has_worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(works));
        // SAFETY: it ends the process without running the parent's exit handlers.
        unsafe { libc::_exit(i32::from(!has_worked.unwrap_or(false))) }
    };
    assert_eq!(waitpid(child, None).unwrap(), WaitStatus::Exited(child, 0));
}

#[test]
fn waiting_for_a_device_is_not_busy() {
    let cpu_ticks = || -> u64 {
        let stat = fs::read_to_string("/proc/thread-self/stat").unwrap();
        let user_and_system = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    };
    let slow = Model::new().depth(16).service(Duration::from_millis(800), 0);
    let gzip = hardware(&Sim::builder().device(slow).build().unwrap(), Format::Gzip);
    let before = cpu_ticks();
    gzip.compress(b"a long wait").unwrap();
    assert!(cpu_ticks() - before < 20, "the wait lasts 80 ticks");
}

#[test]
fn empty_input_becomes_a_valid_member() {
    for gzip in [codec(Format::Gzip), hardware(&devices(1), Format::Gzip)] {
        assert!(zlib_reads(Format::Gzip, &gzip.compress(b"").unwrap(), b""));
        assert!(zlib_reads(Format::Gzip, &pack_stream(&gzip, io::empty()), b""));
    }
}

#[test]
fn an_exact_fit_decodes() {
    for codec in all_engines() {
        let (plain, mut exact) = (mixed(8, 65_536), vec![0; 65_536]);
        codec.decompress_into(&codec.compress(&plain).unwrap(), &mut exact).unwrap();
        assert!(exact == plain);
    }
}

#[test]
fn several_members_are_all_read() {
    for codec in all_engines().filter(|it| !matches!(it.format(), Format::Deflate | Format::Zlib)) {
        let packed = [&b"one "[..], b"", b"two"].map(|part| codec.compress(part).unwrap());
        assert_eq!(every_way(&codec, &packed.concat()).unwrap(), b"one two");
    }
}

#[test]
fn truncation_is_not_success() {
    for codec in all_engines() {
        let packed = codec.compress(&mixed(9, 300)).unwrap();
        for len in [0, packed.len() / 2, packed.len() - 1] {
            assert_eq!(every_way(&codec, &packed[..len]), Err(ErrorKind::Truncated));
        }
    }
}

#[test]
fn a_failed_writer_causes_no_panic_on_drop() {
    let mut disk = [0; 100];
    let mut writer = on_threads(Format::Gzip, 2).parallel_writer(&mut disk[..]).unwrap();
    assert!(writer.write_all(&noise(10, 3 * MIB)).and_then(|()| writer.flush()).is_err());
    drop(writer);
}

#[test]
fn a_name_in_the_header_is_read_on_hardware() {
    let mut packed = codec(Format::Gzip).compress(b"data").unwrap();
    packed[3] |= 8;
    packed.splice(10..10, *b"name\0");
    assert_eq!(every_way(&hardware(&devices(1), Format::Gzip), &packed).unwrap(), b"data");
}

#[test]
fn a_stream_with_tiny_output_does_not_end_the_next_one_early() {
    let (gzip, plain) = (hardware(&devices(1), Format::Gzip), mixed(11, 5000));
    let packed = gzip.compress(&plain).unwrap();
    assert_eq!(gzip.decoder().unwrap().decode(&packed, &mut [0; 3]).unwrap().produced, 3);
    assert!(unpack_stream(&gzip, &packed[..]).unwrap() == plain);
}
