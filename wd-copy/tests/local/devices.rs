//! Copies on the model of the UDMA engine, and its faults.

use std::time::Duration;

use wd_copy::{Copier, CopierBuilder, Request, Task, drivers::Udma};
use wd_core::Buffer;
use wd_driver_sim::{Fault, Model, Sim};
use wd_sched::{Custody, Engine, Preference, Verify};

use crate::{KIB, MIB, is_all, noise};

const LONG_TIMEOUT: Duration = Duration::from_secs(60);
const SHORT_TIMEOUT: Duration = Duration::from_millis(100);
/// It comes only when a test flushes it.
const LATE_WRITE: Fault = Fault::LateWrite { delay: Duration::from_secs(3600) };

fn on_udma(preference: Preference, hang_timeout: Duration) -> (Sim, CopierBuilder) {
    let sim = Sim::builder().device(Model::new().udma(true)).build().unwrap();
    let engine = Engine::builder().driver(Udma::on(sim.clone())).hang_timeout(hang_timeout);
    (sim, Copier::builder().engine(&engine.build().unwrap()).preference(preference))
}

fn copy_of(src: &[u8]) -> Request {
    Request::new(Task::COPY, src, Buffer::with_capacity(src.len()))
}

#[test]
fn the_device_gets_requests_and_no_slices() {
    let (sim, copier) = on_udma(Preference::PreferHardware, LONG_TIMEOUT);
    let (copier, src, mut dst) = (copier.build().unwrap(), noise(1, 5 * MIB), vec![0; 5 * MIB]);
    copier.copy(&src[..KIB], &mut dst).unwrap();
    copier.copy(&src, &mut dst).unwrap();
    assert!(dst == src && sim.device(0).counters().descriptors == 0);

    let mut request = copy_of(&src);
    assert_eq!(copier.run(&mut request).unwrap(), src.len());
    assert!(*request.dst == src && sim.device(0).counters().descriptors > 0);

    let mut channel = copier.channel(1).unwrap();
    channel.submit(Request::new(Task::fill(9), Buffer::default(), dst)).unwrap();
    let finished = channel.wait(1, |done| {
        assert_eq!((done.driver, done.dst.len()), ("hisi_udma", src.len()));
        assert!(is_all(&done.dst, 9));
    });
    assert_eq!((finished, sim.violations()), (1, vec![]));
}

#[test]
fn slices_reach_a_device_that_is_required() {
    let (sim, copier) = on_udma(Preference::RequireHardware, LONG_TIMEOUT);
    let copier = copier.build().unwrap();
    for len in [0, 1, 3 * MIB + 1] {
        let (src, mut dst) = (noise(2, len), vec![0; len]);
        copier.copy(&src, &mut dst).unwrap();
        assert!(dst == src);
        copier.fill(&mut dst, 3).unwrap();
        assert!(is_all(&dst, 3));
        copier.copy_chunked(0, &src, &mut dst, |_| Ok(())).unwrap();
        assert!(dst == src);
    }
    assert!(
        copier
            .engine()
            .stats()
            .by_driver()
            .iter()
            .all(|(driver, totals)| { (totals.requests > 0) == (*driver == "hisi_udma") })
    );
    assert!(sim.device(0).counters().descriptors > 0 && sim.violations().is_empty());
}

#[test]
fn requests_survive_a_reset_a_hang_and_a_late_write() {
    for (fault, timeout) in
        [(Fault::Reset, LONG_TIMEOUT), (Fault::Hang, SHORT_TIMEOUT), (LATE_WRITE, SHORT_TIMEOUT)]
    {
        let (sim, copier) = on_udma(Preference::PreferHardware, timeout);
        let (mut channel, mut all) = (copier.build().unwrap().channel(8).unwrap(), Vec::new());
        sim.device(0).inject_after(3, fault);
        for tag in 0..8 {
            channel.submit(copy_of(&noise(tag, 64 * KIB)).tag(tag)).unwrap();
        }
        while channel.wait(8, |done| all.push(done)) > 0 {}
        sim.device(0).flush_late_writes();
        assert!(all.len() == 8 && all.iter().any(|done| done.driver == "cpu"), "{fault:?}");
        for done in &all {
            assert!(done.result.is_ok() && *done.dst == noise(done.tag, 64 * KIB), "{fault:?}");
        }
        if timeout == SHORT_TIMEOUT {
            assert!(all.iter().any(|done| done.custody == Custody::Replaced), "{fault:?}");
        }
    }
}

#[test]
fn a_call_survives_them_and_wrong_output() {
    for fault in [Fault::Reset, Fault::Hang, LATE_WRITE, Fault::CorruptOutput] {
        let is_silent = matches!(fault, Fault::Hang | Fault::LateWrite { .. });
        let (sim, copier) = on_udma(
            Preference::PreferHardware,
            if is_silent { SHORT_TIMEOUT } else { LONG_TIMEOUT },
        );
        let (copier, src) = (copier.verify(Verify::Always).build().unwrap(), noise(3, 64 * KIB));
        let mut request = copy_of(&src);
        sim.device(0).inject_after(0, fault);
        copier.run(&mut request).unwrap();
        sim.device(0).flush_late_writes();
        assert!(*request.dst == src, "{fault:?}");
        assert!(
            copier.engine().stats().contexts.iter().any(|context| context.totals.resets > 0),
            "{fault:?}"
        );
    }
}

#[test]
fn a_late_write_never_reaches_a_slice() {
    let (sim, copier) = on_udma(Preference::RequireHardware, SHORT_TIMEOUT);
    let (copier, mut dst) = (copier.build().unwrap(), vec![0; 64 * KIB]);
    sim.device(0).inject_after(0, LATE_WRITE);
    copier.fill(&mut dst, 1).unwrap_err();
    sim.device(0).flush_late_writes();
    assert!(sim.device(0).counters().late_writes > 0 && is_all(&dst, 0));
}
