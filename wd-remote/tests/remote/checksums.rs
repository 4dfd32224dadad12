//! Checksums on a server.

use std::{ops::RangeInclusive, sync::Arc};

use futures_executor::block_on;
use wd_comp::{Buffer, Codec, Engine, Format, Preference, Terms};
use wd_core::{
    Outcome, Request, Result,
    driver::{Call, Capabilities, Compute, Device, DeviceInfo},
    sum::{Algorithm, Summing, Task},
};
use wd_drivers::CpuSum;
use wd_remote::Server;
use wd_sched::{Session, SessionBuilder};

use crate::rig::*;

fn session(server: &Server, preference: Preference) -> Result<Session<Summing>> {
    let (remote, mut builder) = (remote(&[server]), SessionBuilder::default());
    let engine = Engine::builder().hang_timeout(TIMEOUT).driver(remote.summing()).driver(remote);
    (builder.engine, builder.options.preference) = (Some(engine.build()?), preference);
    builder.build((), wd_drivers::summing)
}

#[test]
fn a_server_computes_and_continues_checksums_beside_compression() {
    let server = plain().listen(&new_uri()).build().unwrap();
    let there = session(&server, Preference::RequireHardware).unwrap();
    let published = [0xcbf4_3926, 0xe306_9283, 0xae8b_1486_0a79_9888];
    for (&algorithm, whole) in Algorithm::ALL.iter().zip(published) {
        let first = there.call(Task::new(algorithm), b"1234", &mut []).unwrap().detail;
        let rest = there.call(Task::new(algorithm).after(first), b"56789", &mut []);
        assert_eq!(rest.unwrap().detail, whole);
    }
    for len in [0, 32 << 10, (32 << 10) + 1, 300_000] {
        let mut data = vec![0; len];
        fastrand::Rng::with_seed(9).fill(&mut data);
        let request = Request::new(Task::new(Algorithm::Crc32), data, Buffer::default());
        let done = block_on(there.submit(request, Terms::new()));
        let expected = crc32fast::hash(&done.src).into();
        assert_eq!((done.driver, done.result.unwrap().detail), ("remote", expected));
    }
    let gzip = Codec::builder(Format::Gzip).preference(Preference::RequireHardware);
    let gzip = gzip.engine(there.engine()).build().unwrap();
    assert_eq!(block_on(gzip.submit(page(5000))).driver, "remote");
}

#[test]
fn a_server_that_only_compresses_is_no_device_for_checksums() {
    let server = serving(Watched::default(), 1).1.listen(&new_uri()).build().unwrap();
    let error = session(&server, Preference::RequireHardware).unwrap_err();
    assert!(error.cause().contains("no server offers"), "{error}");
}

struct OffByOne;

impl Capabilities<Summing> for OffByOne {
    fn info(&self) -> DeviceInfo {
        CpuSum.info()
    }

    fn accepts(&self, setup: &(), task: Task) -> Option<RangeInclusive<usize>> {
        CpuSum.accepts(setup, task)
    }
}

impl Compute<Summing> for OffByOne {
    fn run(&self, call: Call<'_, Summing>) -> Result<Outcome<Summing>> {
        CpuSum.run(call).map(|outcome| outcome.with_detail(outcome.detail ^ 1))
    }
}

#[test]
fn a_servers_wrong_checksum_is_computed_again() {
    let engine = Engine::builder().builtin_drivers(false);
    let engine = engine.driver(Device::Compute(Arc::new(OffByOne))).build().unwrap();
    let server = Server::builder(&engine).verify(wd_comp::Verify::Never).listen(&new_uri());
    let server = server.build().unwrap();
    let there = session(&server, Preference::PreferHardware).unwrap();
    let outcome = there.call(Task::new(Algorithm::Crc32c), b"123456789", &mut []);
    assert_eq!(outcome.unwrap().detail, 0xe306_9283);
    assert_eq!(engine.stats().by_driver()[0].1.requests, 1);
}
