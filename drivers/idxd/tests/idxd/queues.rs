//! Full queues, and devices that fail.

use std::time::Duration;

use wd_core::copy::{Copying, Task};
use wd_driver_idxd::Dsa;
use wd_driver_sim::{IdxdFault, IdxdModel};

use crate::rig::*;

fn busy(model: IdxdModel, fault: IdxdFault) -> Rig<Copying> {
    let mut rig = Rig::new(model, Dsa::on, ());
    rig.inject(fault);
    rig.submit((1..=10).map(|len| (Task::COPY, noise(len), vec![9; len])));
    rig
}

#[test]
fn a_full_shared_queue_is_waited_for() {
    for may_map in [true, false] {
        let mut rig =
            busy(IdxdModel::dsa().may_map(may_map), IdxdFault::FullQueue { refusals: 90 });
        assert!(rig.reap(10).unwrap().iter().all(|done| done.result.is_ok()));
        assert!(rig.buffers.iter().all(|(src, dst)| src == dst));
        assert_eq!(rig.counters().refusals, 90);
    }
}

#[test]
fn one_that_stays_full_hands_the_jobs_back_and_does_not_break() {
    for max_batch in [0, 4] {
        let mut rig = busy(
            IdxdModel::dsa().max_batch(max_batch),
            IdxdFault::FullQueue { refusals: u64::MAX },
        );
        assert!(rig.reap(10).unwrap().into_iter().all(|done| done.result.unwrap_err().is_busy()));
        rig.sim.devices()[0].heal();
        assert_eq!(rig.run(Task::COPY, &[5], vec![1]).unwrap().1, [5]);
    }
}

#[test]
fn a_removed_device_is_told_from_a_full_one() {
    let mut rig = busy(IdxdModel::dsa(), IdxdFault::Remove);
    assert!(rig.reap(10).unwrap_err().cause().contains("disabled or removed"));
    assert!(rig.queue.quiesce(), "the device has never had the jobs");
}

#[test]
fn a_removed_queue_does_not_get_the_advice_for_containers() {
    let sim = sim(IdxdModel::dsa());
    let device = wd_driver_idxd::devices(&sim).remove(0).unwrap();
    sim.devices()[0].inject(IdxdFault::Remove);
    let obstacle = device.try_queues(&sim).unwrap_err().to_string();
    assert!(obstacle.contains("disabled or removed"), "{obstacle}");
}

#[test]
fn only_completion_records_prove_that_the_device_has_let_go() {
    let late = IdxdFault::LateWrite { delay: Duration::from_secs(600) };
    for fault in [IdxdFault::Hang, IdxdFault::LostCompletion, late] {
        for model in every_way(&IdxdModel::dsa()) {
            let mut rig = busy(model, fault);
            assert!(!rig.queue.quiesce(), "{fault:?}");
            // The late device finds its records and lists still there, or reports a violation.
            rig.queue = open(&Dsa::on(sim(IdxdModel::dsa()))).unwrap();
        }
    }
    let mut rig = busy(IdxdModel::dsa(), IdxdFault::WrongResult);
    rig.sim.devices()[0].finish();
    assert!(rig.queue.quiesce());
    assert_eq!(rig.counters().open_queues, 0);
}

#[test]
fn shared_queues_come_first_and_a_dedicated_one_has_one_opener() {
    let both = sim(IdxdModel::dsa().dedicated_queue(8).shared_queue(8));
    let queues = [(); 3].map(|()| open(&Dsa::on(both.clone())).unwrap());
    assert!(
        wd_driver_idxd::devices(&both)[0].as_ref().unwrap().try_queues(&both).unwrap()[1].is_ok()
    );
    drop(queues);

    let driver = Dsa::on(sim(IdxdModel::dsa().dedicated_queue(8).dedicated_queue(8)));
    let queues = [(); 2].map(|()| open(&driver).unwrap());
    assert!(open(&driver).is_err_and(|error| error.is_busy()));
    drop(queues);
    assert!(open(&driver).is_ok());
}
