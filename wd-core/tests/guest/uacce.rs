//! Queues of the kernel's uacce module, on the device in `.ci/guest/wd_test_device.c`.

use std::{
    fs,
    os::fd::{AsFd, AsRawFd},
};

use wd_core::uacce::{
    Description, Kernel, MappedQueue, Obstacle, ObstacleKind, Region, System, diagnose,
};

use crate::{NODES, require_guest};

const QUEUES: u32 = 4;
const PATIENCE_MS: i32 = 30_000;

fn devices() -> Vec<Description> {
    require_guest();
    Kernel::new().devices().into_iter().map(Result::unwrap).collect()
}

fn device_on(node: u32) -> Description {
    devices().into_iter().find(|device| device.node == Some(node)).unwrap()
}

fn free_queues(node: u32) -> u32 {
    device_on(node).free_queues.unwrap()
}

/// The device has no SVA, but needs none: it touches only its own regions.
fn with_sva(mut device: Description) -> Description {
    device.flags |= 1;
    device
}

fn started_queue(node: u32) -> MappedQueue {
    let mut queue = MappedQueue::open(&Kernel::new(), &with_sva(device_on(node))).unwrap();
    queue.start().unwrap();
    queue
}

fn is_readable(queue: &MappedQueue, timeout_ms: i32) -> bool {
    let mut entry =
        libc::pollfd { fd: queue.as_fd().as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one entry.
    assert!(unsafe { libc::poll(&mut entry, 1, timeout_ms) } >= 0);
    entry.revents & libc::POLLIN != 0
}

fn ring(queue: &mut MappedQueue, value: u64) {
    // SAFETY: the device only copies the value.
    unsafe { queue.mmio().write_register(0, value) };
}

fn take_echo(queue: &mut MappedQueue) -> u64 {
    let words = queue.dus().memory().cast::<u64>();
    // SAFETY: both words lie in the mapping.
    unsafe {
        let echo = words.read_volatile();
        words.add(1).write_volatile(echo);
        echo
    }
}

fn round_trip(queue: &mut MappedQueue, value: u64) {
    assert!(!is_readable(queue, 0));
    ring(queue, value);
    assert!(is_readable(queue, PATIENCE_MS));
    assert_eq!(take_echo(queue), value);
    queue.dus().refresh().unwrap();
}

#[test]
#[ignore = "needs the QEMU guest"]
fn discovery_finds_a_device_on_each_node_in_guest() {
    let devices = devices();
    assert_eq!(devices.iter().map(|device| device.node).collect::<Vec<_>>(), NODES.map(Some));
    for device in devices {
        assert_eq!((device.driver(), &*device.api), ("wd_test", "wd_test_v1"));
        assert_eq!(device.algorithms, ["echo", "nothing"]);
        assert_eq!((device.mmio_size, device.dus_size), (4096, 3 * 4096));
        assert_eq!((device.free_queues, device.is_isolated), (Some(QUEUES), false));
        assert_eq!(diagnose(&Kernel::new(), &device).unwrap().kind(), ObstacleKind::NoSva);
    }
}

#[test]
#[ignore = "needs the QEMU guest"]
fn queues_work_and_are_released_in_guest() {
    for node in NODES {
        let mut queue = started_queue(node);
        assert_eq!(free_queues(node), QUEUES - 1);
        round_trip(&mut queue, 0x0123_4567_89ab_cdef);
        round_trip(&mut queue, 2);
        assert_eq!(queue.start().unwrap_err().raw_os_error(), Some(libc::EINVAL));

        queue.stop().unwrap();
        ring(&mut queue, 3);
        assert!(!is_readable(&queue, 100));
        drop(queue);
        assert_eq!(free_queues(node), QUEUES);
    }
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_mapping_holds_its_queue_in_guest() {
    let device = device_on(0);
    let mut file = Kernel::new().open(&device).unwrap();
    let mapping = file.map(Region::Dus, device.dus_size).unwrap();
    let second = file.map(Region::Dus, device.dus_size);
    assert_eq!(second.err().unwrap().raw_os_error(), Some(libc::EEXIST));
    drop(file);
    assert_eq!(free_queues(0), QUEUES - 1);
    drop(mapping);
    assert_eq!(free_queues(0), QUEUES);
}

#[test]
#[ignore = "needs the QEMU guest"]
fn an_exhausted_device_is_busy_in_guest() {
    let device = with_sva(device_on(1));
    let mut queues: Vec<_> = (0..QUEUES).map(|_| started_queue(1)).collect();
    assert_eq!(free_queues(1), 0);
    let refusal = Kernel::new().open(&device).err().unwrap();
    assert_eq!(refusal.raw_os_error(), Some(libc::EBUSY));

    // The description is from before, so it is the kernel that refuses here too.
    let error = MappedQueue::open(&Kernel::new(), &device).unwrap_err();
    let obstacle = Obstacle::from_open_error(&device, &refusal);
    assert_eq!(obstacle.kind(), ObstacleKind::NoFreeQueue);
    assert!(error.cause().contains(obstacle.cause()), "{error}");

    queues.pop();
    round_trip(&mut started_queue(1), 1);
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_forked_child_leaves_the_queue_alone_in_guest() {
    let mut queue = started_queue(2);
    // SAFETY: the only other thread is the harness, which waits for us and holds no lock.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let refused = queue.dus().refresh().is_err();
        drop(queue);
        // SAFETY: it ends the child without returning to the harness.
        unsafe { libc::_exit(if refused { 0 } else { 1 }) };
    }
    let mut status = -1;
    // SAFETY: `status` is there to be written.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    round_trip(&mut queue, 1);
    drop(queue);
    assert_eq!(free_queues(2), QUEUES);
}

#[test]
#[ignore = "needs the QEMU guest"]
fn removal_fails_refresh_and_spares_the_process_in_guest() {
    let (mut queue, mut bystander) = (started_queue(3), started_queue(0));
    round_trip(&mut queue, 1);
    fs::write("/sys/bus/platform/drivers/wd_test/unbind", "wd_test.3").unwrap();
    let left = devices().len();
    fs::write("/sys/bus/platform/drivers/wd_test/bind", "wd_test.3").unwrap();
    assert_eq!(left, 3);

    // Both touches raise SIGBUS.
    ring(&mut queue, 2);
    assert_eq!(take_echo(&mut queue), 0);
    assert_eq!(queue.dus().refresh().unwrap_err().raw_os_error(), Some(libc::ENXIO));
    assert_eq!(queue.stop().unwrap_err().raw_os_error(), Some(libc::ENXIO));
    drop(queue);

    round_trip(&mut bystander, 1);
    round_trip(&mut started_queue(3), 1);
}
