//! Checksums on both sides of the ABI.

use wd_core::{
    copy::{self, Copying},
    sum::{Algorithm, Summing, Task},
};
use wd_driver_cpu::{CpuCopy, CpuSum};

use super::*;

/// The published checksums of "123456789".
const CHECK_VALUES: [u64; 3] = [0xcbf4_3926, 0xe306_9283, 0xae8b_1486_0a79_9888];

#[test]
fn an_exported_driver_computes_and_continues_checksums() {
    let entry = entry_point!("sums", summing: CpuSum);
    let Device::Compute(device) = load_as(entry).unwrap().remove(0) else { panic!("wrong shape") };
    let sum = |task, src| device.run(Call::<Summing>::new(&(), task, src, &mut [])).unwrap().detail;
    for (&algorithm, whole) in Algorithm::ALL.iter().zip(CHECK_VALUES) {
        let task = Task::new(algorithm);
        assert_eq!(sum(task, b"123456789"), whole);
        assert_eq!(sum(task.after(sum(task, b"12")), b"3456789"), whole);
    }
}

#[test]
fn an_exported_driver_copies_with_a_checksum_and_fills_only_without() {
    let entry = entry_point!("copies", copying: CpuCopy);
    let Device::Compute(device) = load_as(entry).unwrap().remove(0) else { panic!("wrong shape") };
    for (&algorithm, whole) in Algorithm::ALL.iter().zip(CHECK_VALUES) {
        let (task, mut dst) = (copy::Task::COPY.with_checksum(algorithm), [0; 9]);
        let outcome = device.run(Call::<Copying>::new(&(), task, b"123456789", &mut dst));
        assert_eq!((outcome.unwrap().detail, &dst), (whole, b"123456789"));
        assert_eq!(device.accepts(&(), copy::Task::fill(0).with_checksum(algorithm)), None);
    }
}
