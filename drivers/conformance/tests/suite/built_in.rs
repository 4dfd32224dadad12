//! wd's own drivers.

use std::time::Duration;

use wd_conformance::{Report, Rule, Suite, Verdict};
use wd_driver_hisi::{Udma, Zip};
use wd_driver_idxd::{Dsa, DsaSum, Iaa};
use wd_driver_sim::{Fault, IdxdModel, IdxdSim, Model, Sim};

pub fn patient() -> Suite {
    Suite::new().timeout(Duration::from_secs(120))
}

/// Asserts a pass in which no rule but those in `excused` went untested.
#[track_caller]
pub fn assert_passes(report: &Report, excused: &[Rule]) {
    assert!(report.passed(), "{report}");
    let untested = report.findings.iter().filter(|finding| finding.verdict != Verdict::Passed);
    assert!(untested.into_iter().all(|finding| excused.contains(&finding.rule)), "{report}");
}

pub const QUEUE_RULES: &[Rule] = {
    use Rule::*;
    &[FullQueue, Batches, Once, LateWrite, Wake, Quiesce, MovedQueue]
};

#[test]
fn the_cpu_driver_passes() {
    let report = patient().check_driver(&wd_driver_cpu::Cpu);
    assert_passes(&report, QUEUE_RULES);
    let wake = report.findings.iter().find(|finding| finding.rule == Rule::Wake);
    assert_eq!(wake.unwrap().verdict, Verdict::NotApplicable);
}

#[test]
fn the_cpu_copy_driver_passes() {
    assert_passes(&patient().check_copy_driver(&wd_driver_cpu::CpuCopy), QUEUE_RULES);
}

#[test]
fn the_cpu_checksum_driver_passes() {
    assert_passes(&patient().check(&wd_driver_cpu::CpuSum), QUEUE_RULES);
}

#[test]
fn the_udma_driver_passes_until_the_device_flips_a_byte() {
    let sim = Sim::builder().device(Model::new().udma(true)).build().unwrap();
    let check = || patient().check_copy_driver(&Udma::on(sim.clone()));
    assert_passes(&check(), &[Rule::Wake, Rule::Quiesce, Rule::CopySum]);
    sim.device(0).inject(Fault::CorruptOutput);
    assert_eq!(check().failures().map(|one| one.rule).collect::<Vec<_>>(), [Rule::Works]);
    assert!(sim.violations().is_empty(), "{:#?}", sim.violations());
}

fn zip_passes(api: u32) {
    let sim = Sim::builder().device(Model::new().api(api)).build().unwrap();
    // Whether these two get their chance depends on who is quicker, the model or the suite.
    assert_passes(&patient().check_driver(&Zip::on(sim.clone())), &[Rule::Wake, Rule::Quiesce]);
    assert!(sim.violations().is_empty(), "{:#?}", sim.violations());
}

#[test]
fn the_zip_driver_passes_on_api_v2() {
    zip_passes(2);
}

#[test]
fn the_zip_driver_passes_on_api_v3() {
    zip_passes(3);
}

/// A shared queue through its portal, and a dedicated one through `write`. The suite opens several at once.
fn idxd(model: IdxdModel) -> IdxdSim {
    let dedicated = (0..8).fold(model.clone().may_map(false), |model, _| model.dedicated_queue(4));
    IdxdSim::builder().device(model).device(dedicated).build().unwrap()
}

#[test]
fn the_dsa_driver_passes() {
    let sim = idxd(IdxdModel::dsa().max_transfer(64 << 10));
    let (driver, excused) = (Dsa::on(sim.clone()), &[Rule::Wake, Rule::Quiesce]);
    assert_passes(&patient().check_copy_driver(&driver), excused);
    assert_passes(&patient().check(&DsaSum::on(sim.clone())), excused);
    assert!(sim.violations().is_empty(), "{:#?}", sim.violations());
}

#[test]
fn the_iaa_driver_passes() {
    let sim = idxd(IdxdModel::iaa());
    // It declines all damaged data and all further members, so those rules find nothing to judge.
    let excused = [Rule::Wake, Rule::Quiesce, Rule::Checksums, Rule::Members];
    assert_passes(&patient().check_driver(&Iaa::on(sim.clone())), &excused);
    assert!(sim.violations().is_empty(), "{:#?}", sim.violations());
}
