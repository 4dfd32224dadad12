//! Copy devices on both sides of the ABI.

use wd_core::{
    copy::{Copying, Task},
    driver::{DeviceClass, DeviceInfo},
};
use wd_driver_hisi::Udma;

use super::*;

/// Writes its task into the destination, and reports it all.
struct TaskEcho;

impl Capabilities<Copying> for TaskEcho {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("tell", "tell-0", DeviceClass::Cpu)
    }

    fn accepts(&self, (): &(), _: Task) -> Option<std::ops::RangeInclusive<usize>> {
        Some(0..=usize::MAX)
    }
}

impl Compute<Copying> for TaskEcho {
    fn run(&self, call: Call<'_, Copying>) -> Result<Outcome<Copying>> {
        let Task { fill, is_cold, .. } = call.task;
        call.dst.copy_from_slice(&[fill.is_some().into(), fill.unwrap_or(0), is_cold.into()]);
        Ok(Outcome::new(call.src.len(), 3))
    }
}

#[test]
fn the_byte_and_the_hint_arrive_and_wrong_lengths_are_the_device_s_fault() {
    let entry = entry_point!("tell", copying: Device::Compute(Arc::new(TaskEcho)));
    let Device::Compute(device) = load_as(entry).unwrap().remove(0) else { panic!("wrong shape") };
    let run = |task, src: &[u8]| {
        let mut dst = [9; 3];
        let result = device.run(Call::<Copying>::new(&(), task, src, &mut dst));
        result.map(|_| dst).map_err(|error| error.kind())
    };
    assert_eq!(run(Task::COPY.cold(true), b"abc"), Ok([0, 0, 1]));
    for byte in 0..=255 {
        assert_eq!(run(Task::fill(byte), b""), Ok([1, byte, 0]));
    }
    assert_eq!(run(Task::COPY, b"ab"), Err(ErrorKind::Unavailable));
    assert_eq!(run(Task::COPY, b"abcd"), Err(ErrorKind::Unavailable));
}

#[test]
fn an_exported_queue_copies() {
    let entry = entry_point!(
        "udma",
        copying: Udma::on(Sim::builder().device(Model::new().udma(true)).build()?)
    );
    let Device::Queue(device) = load_as(entry).unwrap().remove(0) else { panic!("wrong shape") };
    let (mut queue, src, mut dst) = (device.open(0).unwrap(), sample(500), vec![0; 501]);
    let job = Job::new(7, Call::<Copying>::new(&(), Task::COPY, &src, &mut dst));
    // SAFETY: the buffers are left alone until the job is reaped.
    unsafe { queue.submit(&[job]) }.unwrap();
    let (mut done, start) = ([Done::default()], Instant::now());
    while queue.reap(&mut done).unwrap() == 0 {
        assert!(start.elapsed() < Duration::from_secs(60));
        thread::yield_now();
    }
    assert_eq!((done[0].tag, done[0].result.as_ref().unwrap().produced), (7, 500));
    assert_eq!(dst, [src, vec![0]].concat());
}
