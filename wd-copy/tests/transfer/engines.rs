//! A transfer's copies and checksums as requests on the engine, and the threads that serve peers.

use std::{
    ops::RangeInclusive,
    sync::{Arc, Mutex},
    time::Duration,
};

use wd_copy::{
    Copying, Destination, Engine, ErrorKind, Format, Network, NetworkBuilder, Peer, Priority,
    Region, Source, Task,
    drivers::{CpuCopy, Udma},
};
use wd_core::{
    Outcome,
    driver::{Call, Capabilities, Compute, Device, DeviceInfo},
};
use wd_driver_sim::{Fault, Model, Sim};

use crate::{rig::*, wire_tap::Tap};

const MIB: usize = 1 << 20;

fn on(engine: &Engine) -> NetworkBuilder {
    Network::builder().engine(engine).chunk_size(MIB / 4)
}

fn on_udma(hang_timeout: Duration) -> (Sim, Engine) {
    let sim = Sim::builder().device(Model::new().udma(true)).build().unwrap();
    let engine = Engine::builder()
        .policy(wd_sched::policy::Fixed(0))
        .driver(Udma::on(sim.clone()))
        .hang_timeout(hang_timeout);
    (sim, engine.build().unwrap())
}

fn moves(a: &Peer, b: &Peer, checksums: bool) {
    let data = noise(1, 4 * MIB);
    let sent = a.send(1, Source::from(registered(&data)).checksums(checksums));
    let received = finish(b.receive(1, room(data.len())));
    assert_eq!(received.result.unwrap(), finish(sent).result.unwrap());
    assert!(*received.regions[0] == data);
}

#[test]
fn the_statistics_show_each_chunk_s_copy_and_checksum() {
    let engine = Engine::builder().build().unwrap();
    let (a, b) = pair(on(&engine));
    moves(&a, &b, true);
    for lane in ["copy", "sum"] {
        let contexts =
            engine.stats().contexts.into_iter().filter(|context| context.operation == lane);
        assert_eq!(contexts.map(|context| context.totals.requests).sum::<u64>(), 16, "{lane}");
    }
}

#[test]
fn an_engine_with_no_driver_still_transfers() {
    let (a, b) = pair(on(&Engine::builder().builtin_drivers(false).build().unwrap()));
    moves(&a, &b, true);
}

#[test]
fn a_copy_engine_takes_chunks_and_its_faults_lose_no_byte() {
    let (noise, late) = (noise(1, 2 * MIB), Fault::LateWrite { delay: Duration::from_secs(3600) });
    let data: Vec<u8> = noise.iter().map(|byte| byte % 16).collect();
    // Between them, these reach each buffer that a chunk is copied to, on either side.
    let sources: [fn(&[u8]) -> Source; 4] = [
        |data| registered(data).into(),
        |data| data.to_vec().into(),
        |data| Source::from(registered(data)).compress(Format::Zstd, 1),
        |data| {
            (0..data.len() / 65536).fold(Source::new(), |source, index| {
                source.segment(&Arc::new(data[index * 65536..][..65536].to_vec().into()), 0..65536)
            })
        },
    ];
    for fault in [None, Some(Fault::Reset), Some(Fault::CorruptOutput), Some(late)] {
        for (way, source) in sources.iter().enumerate() {
            for device_side in 0..2 {
                let (sim, engine) =
                    on_udma(Duration::from_millis(if fault == Some(late) { 100 } else { 60_000 }));
                let mut networks =
                    [on(&Engine::builder().build().unwrap()), on(&engine)].map(|network| {
                        if way == 3 { Tap::default().on(network) } else { network }.chunk_size(MIB)
                    });
                networks.rotate_left(1 - device_side);
                let (a, b) = pair_between(networks, &new_uri());
                fault.into_iter().for_each(|fault| sim.device(0).inject_after(0, fault));
                let received = b.receive(1, room(data.len()));
                let (sent, received) =
                    (finish(a.send(1, source(&data))).result.unwrap(), finish(received));
                assert_eq!(received.result.unwrap(), sent);
                sim.device(0).flush_late_writes();
                assert!(
                    received.regions.len() == 1 && *received.regions[0] == data,
                    "{fault:?} {way} {device_side}"
                );
                let has_copies = ![(0, 0), (3, 1)].contains(&(way, device_side));
                let has_met_device = match fault {
                    None => sim.device(0).counters().descriptors > 0,
                    _ => engine.stats().contexts.iter().any(|context| context.totals.resets > 0),
                };
                assert_eq!(has_met_device, has_copies, "{fault:?} {way} {device_side}");
                moves(&a, &b, true);
            }
        }
    }
}

#[test]
fn borrowed_memory_that_a_hung_copy_engine_may_write_is_never_released() {
    let (sim, engine) = on_udma(Duration::from_millis(100));
    let ((a, b), token) = (pair(on(&engine)), Arc::new(()));
    struct Owner(Vec<u8>, #[expect(dead_code)] Arc<()>);
    impl AsMut<[u8]> for Owner {
        fn as_mut(&mut self) -> &mut [u8] {
            &mut self.0
        }
    }
    sim.device(0).inject_after(0, Fault::LateWrite { delay: Duration::from_secs(3600) });
    let sent = a.send(1, registered(&noise(1, 4 * MIB)));
    let received = b.receive(1, Region::from_owner(Owner(vec![0; 4 * MIB], token.clone())));
    let finished = finish(received);
    assert_error(&finished.result.unwrap_err(), ErrorKind::Unavailable, "a device failed");
    assert!(finished.is_memory_lost && finished.regions.is_empty());
    fails(sent, ErrorKind::Unavailable, "at the receiver");
    sim.device(0).flush_late_writes();
    assert!(sim.device(0).counters().late_writes > 0 && Arc::strong_count(&token) == 2);
    moves(&a, &b, true);
}

/// The CPU driver, which notes the length of each long copy, and makes it wait for the lock on its notes.
struct Noting(Arc<Mutex<Vec<usize>>>);

impl Capabilities<Copying> for Noting {
    fn info(&self) -> DeviceInfo {
        CpuCopy.info()
    }

    fn accepts(&self, setup: &(), task: Task) -> Option<RangeInclusive<usize>> {
        CpuCopy.accepts(setup, task)
    }
}

impl Compute<Copying> for Noting {
    fn run(&self, call: Call<'_, Copying>) -> wd_core::Result<Outcome<Copying>> {
        if call.src.len() >= MIB / 4 {
            self.0.lock().unwrap().push(call.src.len());
        }
        CpuCopy.run(call)
    }
}

#[test]
fn an_urgent_transfer_overtakes_a_long_one_on_the_same_link() {
    let lengths = Arc::new(Mutex::new(Vec::new()));
    let driver = Device::Compute(Arc::new(Noting(lengths.clone())));
    let engine =
        Engine::builder().threads(1).builtin_drivers(false).driver(driver).build().unwrap();
    let ((a, b), source) =
        (pair(on(&engine).chunk_size(MIB / 2)), Arc::new(registered(&noise(1, 16 * MIB))));
    let held = lengths.lock().unwrap();
    let long = [
        a.send(1, Source::from(source.clone()).priority(Priority::Background)),
        b.receive(1, room(16 * MIB)),
    ];
    (0..20).for_each(|_| round_trip(&a, &b));
    let urgent = Source::new().segment(&source, 0..MIB / 4).priority(Priority::High);
    let urgent = [a.send(2, urgent), b.receive(2, room(MIB / 4))];
    // Short chunks are copied on the spot, and need no worker.
    round_trip(&a, &b);
    drop(held);
    assert!(long.into_iter().chain(urgent).all(|transfer| finish(transfer).result.is_ok()));
    let lengths = lengths.lock().unwrap();
    assert!(lengths.len() == 33 && lengths[..16].contains(&(MIB / 4)), "{lengths:?}");
}

#[test]
fn scattered_pages_go_to_a_worker_together_or_to_a_device_one_by_one() {
    let (data, plain) = (noise(1, MIB), Engine::builder().build().unwrap());
    let ((sim, with_device), page) =
        (on_udma(Duration::from_secs(60)), |index: usize| index << 16..(index + 1) << 16);
    for (engine, checksums, batches) in
        [(&plain, false, 4), (&plain, true, 4 + 8), (&with_device, false, 0)]
    {
        let (a, b) = pair(on(engine));
        let _exposure = a.expose(1, Source::from(registered(&data)).checksums(checksums)).unwrap();
        let ranges = (0..16).rev().map(page).map(|page| page.start as u64..page.end as u64);
        let pulled = finish(b.pull_ranges(
            1,
            ranges,
            Destination::scattered(room(MIB), (0..16).rev().map(page)),
        ));
        assert!(pulled.result.is_ok() && *pulled.regions[0] == data);
        let contexts =
            engine.stats().contexts.into_iter().filter(|context| context.operation == "batch");
        assert_eq!(contexts.map(|context| context.totals.requests).sum::<u64>(), batches);
    }
    assert!(sim.device(0).counters().descriptors >= 16);
}
