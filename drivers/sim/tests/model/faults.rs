//! Each fault, and the way back from it.

use std::time::Duration;

use libc::{EBUSY, ENXIO, EPERM};
use wd_core::uacce::System;
use wd_driver_sim::{Fault, Model};

use crate::client::*;

fn destination(sqe: &Sqe) -> Vec<u8> {
    Lent::at(sqe, 20).read(sqe[14])
}

#[test]
fn a_reset_stops_every_open_queue_and_no_later_one() {
    for model in every_mode() {
        let sim = machine(model);
        let (mut busy, mut idle) = (Client::open(&sim, COMPRESS), Client::open(&sim, DECOMPRESS));
        sim.device(0).inject_after(2, Fault::Reset);
        let batch = [small(), small(), small()];
        busy.submit(&batch);
        busy.reap();
        busy.reap();
        eventually(|| busy.try_reap().is_none() && idle.stop_flags() == [1, 1]);
        assert_eq!(busy.stop_flags(), [1, 1]);
        drop(busy);
        assert_eq!(
            (sim.device(0).counters().descriptors, destination(&batch[2])),
            (2, vec![0; 256])
        );

        let mut fresh = Client::open(&sim, COMPRESS);
        assert_eq!((fresh.call(small())[3], fresh.stop_flags()), (0, [0, 0]));
        assert_eq!(sim.violations(), [""; 0]);
    }
}

#[test]
fn nothing_is_written_after_a_reset_in_mid_request() {
    let sim = machine(Model::new());
    let mut client = Client::open(&sim, COMPRESS);
    let plain = text(200_000);
    let batch = [(); 8].map(|()| request(GZIP, &plain, 100_000));
    client.submit(&batch);
    client.reap();
    sim.device(0).inject(Fault::Reset);
    let at_reset = batch.each_ref().map(destination);
    drop((client, sim));
    assert!(at_reset == batch.each_ref().map(destination));
}

#[test]
fn a_hang_lasts_until_it_is_healed_and_the_queue_reopened() {
    for model in every_mode() {
        let sim = machine(model);
        let before = Client::open(&sim, COMPRESS);
        sim.device(0).inject(Fault::Hang);
        let during = Client::open(&sim, COMPRESS);
        sim.device(0).heal();
        for mut client in [before, during] {
            client.submit(&[small()]);
            client.queue.stop().unwrap();
            assert_eq!((client.try_reap(), client.stop_flags()), (None, [0, 0]));
        }
        assert_eq!(Client::open(&sim, COMPRESS).call(small())[3], 0);
    }
}

#[test]
fn late_writes_land_after_the_queue_is_closed() {
    let sim = machine(Model::new().service(NEVER, 0));
    let mut client = Client::open(&sim, COMPRESS);
    let (held, given) = (small(), small());
    client.submit(&[held]);
    sim.device(0).inject(Fault::LateWrite { delay: Duration::MAX });
    client.submit(&[given]);
    drop(client);
    assert_eq!([destination(&held), destination(&given)], [[0; 256]; 2]);

    sim.device(0).flush_late_writes();
    assert_eq!([destination(&held), destination(&given)], [[0xdb; 256]; 2]);
    let seen = sim.device(0).counters();
    assert_eq!((seen.late_writes, seen.descriptors, seen.open_queues), (2, 0, 0));
}

#[test]
fn late_writes_come_by_themselves() {
    let sim = machine(Model::new());
    sim.device(0).inject_after(0, Fault::LateWrite { delay: Duration::from_millis(5) });
    let sqe = small();
    Client::open(&sim, COMPRESS).submit(&[sqe]);
    eventually(|| sim.device(0).counters().late_writes == 1);
    assert_eq!(destination(&sqe), [0xdb; 256]);
    assert_eq!(Client::open(&sim, COMPRESS).call(small())[3], 0);
}

#[test]
fn a_reset_cancels_late_writes() {
    let sim = machine(Model::new());
    let mut client = Client::open(&sim, COMPRESS);
    sim.device(0).inject(Fault::LateWrite { delay: NEVER });
    let sqe = small();
    client.submit(&[sqe]);
    sim.device(0).inject(Fault::Reset);
    sim.device(0).flush_late_writes();
    assert_eq!(destination(&sqe), [0; 256]);
}

#[test]
fn a_wrong_completion_is_wrong_once_and_in_one_way() {
    let faults = [Fault::WrongTag, Fault::WrongIndex, Fault::WrongLength];
    for model in every_mode() {
        for fault in faults {
            let sim = machine(model.clone().depth(16));
            let mut client = Client::open(&sim, COMPRESS);
            sim.device(0).inject_after(1, fault);
            for struck in [false, true, false] {
                let result = client.call(small());
                let wrong = [result[26] != 0, client.named >= 16, result[1] > 256];
                assert_eq!(wrong, faults.map(|other| struck && other == fault));
            }
        }
    }
}

#[test]
fn corruption_waits_for_a_success_and_flips_one_byte() {
    let sim = machine(Model::new());
    let mut client = Client::open(&sim, COMPRESS);
    sim.device(0).inject(Fault::CorruptOutput);
    assert_eq!(client.call(request(GZIP, &text(100_000), 200))[3], 0x0e);
    let (spoilt, sound) = (client.call(small()), client.call(small()));
    assert_eq!(spoilt[..4], sound[..4]);
    assert_eq!(output(&spoilt).iter().zip(output(&sound)).filter(|(a, b)| *a != b).count(), 1);
}

#[test]
fn busy_opens_run_out() {
    let sim = machine(Model::new());
    sim.device(0).inject(Fault::BusyOpen { times: 2 });
    let errors = [(); 3].map(|()| errno(sim.open(&listed(&sim))));
    assert_eq!(errors, [Some(EBUSY), Some(EBUSY), None]);
}

#[test]
fn an_isolated_device_is_reset_and_refuses_opens() {
    let sim = machine(Model::new());
    let mut client = Client::open(&sim, COMPRESS);
    sim.device(0).inject(Fault::Isolate);
    assert_eq!((client.stop_flags(), listed(&sim).is_isolated), ([1, 1], true));
    assert_eq!(errno(sim.open(&listed(&sim))), Some(EPERM));
    sim.device(0).heal();
    assert!(!listed(&sim).is_isolated);
    assert_eq!(Client::open(&sim, COMPRESS).call(small())[3], 0);
}

#[test]
fn a_removed_device_vanishes_with_its_work() {
    for null in [false, true] {
        let sim = machine(Model::new().null(null).service(NEVER, 0));
        let (zip, mut client) = (listed(&sim), Client::open(&sim, COMPRESS));
        client.submit(&[small()]);
        sim.device(0).inject(Fault::Remove);
        assert!(sim.devices().is_empty());
        assert_eq!([errno(sim.open(&zip)), errno(client.queue.stop())], [Some(ENXIO); 2]);

        sim.device(0).heal();
        assert_eq!(errno(client.queue.dus().refresh()), Some(ENXIO));
        drop(client);
        assert_eq!((sim.device(0).counters().descriptors, listed(&sim)), (0, zip));
    }
}
