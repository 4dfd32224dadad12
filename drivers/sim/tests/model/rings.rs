//! Order, wrap-around, interrupts and time.

use std::time::{Duration, Instant};

use wd_driver_sim::Model;

use crate::client::*;

#[test]
fn full_batches_complete_in_order_over_many_laps() {
    for model in every_mode() {
        let sim = machine(model.depth(4));
        let mut client = Client::open(&sim, COMPRESS);
        for first in (0..30).step_by(3) {
            let mut batch = [small(), small(), small()];
            batch.iter_mut().zip(first..).for_each(|(sqe, tag)| sqe[26] = tag);
            client.submit(&batch);
            for tag in first..first + 3 {
                let result = client.reap();
                assert_eq!((result[26], result[3], client.named), (tag, 0, tag as u16 % 4));
            }
            assert_eq!(client.try_reap(), None);
        }
        drop(client);
        let seen = sim.device(0).counters();
        assert_eq!((seen.descriptors, seen.sq_doorbells, seen.cq_doorbells), (30, 10, 30));
        assert_eq!(sim.violations(), [""; 0]);
    }
}

#[test]
fn the_interrupt_fires_once_until_it_is_rearmed() {
    for model in every_mode() {
        let mut client = Client::open(&machine(model), COMPRESS);
        for _ in 0..2 {
            assert!(!client.readable_within(0));
            client.submit(&[small()]);
            assert!(client.readable_within(60_000));
            assert!(client.try_reap().is_some());
            client.rearm();
        }
    }
}

#[test]
fn rearming_with_a_completion_waiting_fires_at_once() {
    for model in every_mode() {
        let mut client = Client::open(&machine(model), COMPRESS);
        client.submit(&[small(), small()]);
        client.reap();
        client.rearm();
        assert!(client.readable_within(60_000));
        assert!(client.try_reap().is_some());
    }
}

#[test]
fn a_queue_serves_one_request_after_another() {
    for null in [false, true] {
        // 5 ms each, and 5 ms for 100 bytes.
        let model = Model::new().null(null).service(Duration::from_millis(5), 20_000);
        let mut client = Client::open(&machine(model), COMPRESS);
        let start = Instant::now();
        client.submit(&[small(), small(), small()]);
        for done in 1..=3 {
            client.reap();
            assert!(start.elapsed() >= Duration::from_millis(10) * done);
        }
    }
}

#[test]
fn stopping_drains_without_waiting_for_the_clock() {
    for null in [false, true] {
        let sim = machine(Model::new().null(null).service(NEVER, 0));
        let mut client = Client::open(&sim, COMPRESS);
        client.submit(&[small(), small()]);
        assert_eq!((client.try_reap(), client.readable_within(0)), (None, false));
        client.queue.stop().unwrap();
        assert_eq!(sim.device(0).counters().descriptors, 2);
    }
}

#[test]
fn a_null_device_touches_no_payload() {
    let mut client = Client::open(&machine(Model::new().null(true)), COMPRESS);
    for (room, produced) in [(900, 500), (240, 240)] {
        client.submit(&[request(GZIP, &text(500), room)]);
        let result = client.try_reap().unwrap();
        assert_eq!((result[0], output(&result)), (500, vec![0; produced]));
    }
}
