//! The DSA driver on its model, under the scheduler.

use std::time::Duration;

use wd_copy::{
    Algorithm, Buffer, Copier, Engine, Preference, Request, Task,
    drivers::{CpuCopy, Dsa},
};
use wd_driver_sim::{IdxdFault, IdxdModel, IdxdSim};

#[test]
fn a_copy_survives_every_fault_and_a_late_write_reaches_nothing_of_the_caller_s() {
    use IdxdFault::*;
    let src = Vec::from_iter((0..300_000_u32).map(|it| (it % 251) as u8));
    let task = Task::COPY.with_checksum(Algorithm::Crc32c);
    let crc = Copier::new()
        .unwrap()
        .copy_with_checksum(Algorithm::Crc32c, &src, &mut src.clone())
        .unwrap();
    let late = LateWrite { delay: Duration::from_secs(600) };
    let faults = [
        PageFault { offset: 9 },
        FullQueue { refusals: 50 },
        LostCompletion,
        late,
        WrongResult,
        Hang,
        Remove,
    ];
    for fault in faults {
        let sim =
            IdxdSim::builder().device(IdxdModel::dsa().max_transfer(64 << 10)).build().unwrap();
        let engine =
            Engine::builder().builtin_drivers(false).driver(Dsa::on(sim.clone())).driver(CpuCopy);
        let is_harmless = matches!(fault, PageFault { .. } | FullQueue { .. });
        let engine =
            engine.hang_timeout(Duration::from_millis(if is_harmless { 60_000 } else { 100 }));
        let copier = Copier::builder().preference(Preference::PreferHardware);
        let copier = copier.engine(&engine.build().unwrap()).build().unwrap();
        let copy =
            || copier.submit(Request::new(task, &src[..], Buffer::with_capacity(src.len()))).wait();
        copy().result.unwrap();

        sim.devices()[0].inject(fault);
        let mut done = copy();
        assert_eq!(
            (done.result.unwrap().detail, done.driver),
            (crc, if is_harmless { "dsa" } else { "cpu" }),
            "{fault:?}"
        );
        assert!(*done.dst == src);
        done.dst.fill(0xee);
        sim.devices()[0].finish();
        assert!(done.dst.iter().all(|&byte| byte == 0xee), "{fault:?}");
        assert_eq!(sim.violations(), [""; 0]);
    }
}
