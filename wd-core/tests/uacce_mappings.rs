//! Real mappings, with a file as the device node. Truncating it acts as removing the device.
//!
//! Every test maps in a forked child, so each starts before the SIGBUS handler is installed.
#![allow(unsafe_code)]

use std::{
    ffi::{c_int, c_void},
    fs::File,
    mem,
    os::{fd::AsRawFd, unix::fs::FileExt, unix::process::ExitStatusExt},
    panic::{AssertUnwindSafe, catch_unwind},
    process::ExitStatus,
    ptr,
};

use memmap2::MmapRaw;
use wd_core::uacce::{Description, Kernel, Mapping, QueueFile, Region, System};

fn page() -> usize {
    // SAFETY: sysconf takes any name.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// A queue, and the file behind it.
fn open() -> (Box<dyn QueueFile>, File) {
    let dev = tempfile::tempdir().unwrap();
    let mut device = Description::default();
    device.name = "hisi_zip-0".into();
    let node = File::create_new(dev.path().join(&device.name)).unwrap();
    node.set_len(3 * page() as u64).unwrap();
    (Kernel::new().with_dev_root(&dev).open(&device).unwrap(), node)
}

fn rings() -> (Box<dyn Mapping>, File) {
    let (mut queue, node) = open();
    (queue.map(Region::Dus, 2 * page()).unwrap(), node)
}

fn last_byte(mapping: &dyn Mapping) -> u8 {
    let memory = mapping.memory();
    // SAFETY: the byte is within the mapping.
    unsafe { memory.cast::<u8>().add(memory.len() - 1).read_volatile() }
}

fn is_mapped(address: *mut u8) -> bool {
    // SAFETY: msync changes no memory.
    unsafe { libc::msync(address.cast(), 1, libc::MS_ASYNC) == 0 }
}

fn in_child(work: impl FnOnce()) -> ExitStatus {
    let mut status = 0;
    // SAFETY: fork leaves the allocator usable, the alarm ends a child that meets another held
    // lock, and the child never returns into the harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::alarm(60);
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        assert!(child > 0 && libc::waitpid(child, &mut status, 0) == child);
    }
    ExitStatus::from_raw(status)
}

#[track_caller]
fn passes(work: impl FnOnce()) {
    let status = in_child(work);
    assert!(status.success(), "{status}");
}

fn handle_sigbus(handler: usize, flags: c_int) {
    // SAFETY: zeros are a valid sigaction, and our handlers only exit.
    unsafe {
        let action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..mem::zeroed() };
        assert_eq!(libc::sigaction(libc::SIGBUS, &action, ptr::null_mut()), 0);
    }
}

/// Faults in a mapping that is not a queue's, where one has just been, while another is watched.
fn fault_elsewhere() {
    let _watched = rings();
    drop(rings());
    let file = tempfile::tempfile().unwrap();
    let empty: MmapRaw = memmap2::MmapOptions::new().len(2 * page()).map_raw(&file).unwrap();
    // SAFETY: the byte is mapped; the fault is what we are after.
    unsafe { empty.as_ptr().read_volatile() };
}

#[test]
fn regions_lie_at_their_page_and_are_shared() {
    passes(|| {
        let (mut queue, node) = open();
        let mut mmio = queue.map(Region::Mmio, page()).unwrap();
        let mut dus = queue.map(Region::Dus, 2 * page()).unwrap();
        // SAFETY: no device acts on a file.
        unsafe { mmio.write_register(16, 0x0102_0304_0506_0708) };
        let mut word = [0; 8];
        node.read_exact_at(&mut word, 16).unwrap();
        assert_eq!(u64::from_ne_bytes(word), 0x0102_0304_0506_0708);
        node.write_all_at(&[9], 3 * page() as u64 - 1).unwrap();
        assert_eq!(last_byte(&*dus), 9);
        dus.refresh().unwrap();

        let address = dus.memory().as_ptr().cast();
        drop(dus);
        assert!(!is_mapped(address));
    });
}

#[test]
fn the_descriptor_closes_on_exec_and_reports_errors() {
    let (mut queue, _node) = open();
    // SAFETY: neither command takes an argument.
    unsafe {
        assert_eq!(libc::fcntl(queue.as_fd().as_raw_fd(), libc::F_GETFD), libc::FD_CLOEXEC);
        assert!(queue.ioctl(0x5700, &mut []).unwrap_err().raw_os_error().is_some());
    }
    assert_eq!(queue.map(Region::Dus, 0).err().unwrap().raw_os_error(), Some(libc::EINVAL));
}

#[test]
fn a_register_outside_the_mapping_is_refused() {
    for offset in [4, page(), usize::MAX - 7] {
        // SAFETY: no device acts on a file.
        let status = in_child(|| unsafe {
            open().0.map(Region::Mmio, page()).unwrap().write_register(offset, 1);
        });
        assert_eq!(status.code(), Some(1), "offset {offset} did not panic");
    }
}

#[test]
fn removal_fails_only_the_removed_mapping() {
    passes(|| {
        let (mut kept, _kept_node) = rings();
        let (mut queue, node) = open();
        let mut mmio = queue.map(Region::Mmio, page()).unwrap();
        let mut dus = queue.map(Region::Dus, 2 * page()).unwrap();
        node.set_len(0).unwrap();
        // SAFETY: no device acts on a file.
        unsafe { mmio.write_register(0, 1) };
        assert_eq!(last_byte(&*dus), 0);
        for _ in 0..2 {
            assert_eq!(dus.refresh().unwrap_err().raw_os_error(), Some(libc::ENXIO));
        }
        assert!(mmio.refresh().is_err());
        kept.refresh().unwrap();

        drop((mmio, dus));
        rings().0.refresh().unwrap();
    });
}

#[test]
fn a_forked_child_leaves_the_address_alone() {
    passes(|| {
        let mut dus = Some(rings().0);
        passes(|| {
            let mut inherited = dus.take().unwrap();
            let address = inherited.memory().as_ptr().cast();
            assert!(inherited.refresh().is_err());
            drop(inherited);
            assert!(is_mapped(address));
            rings().0.refresh().unwrap();
        });
        dus.unwrap().refresh().unwrap();
    });
}

#[test]
fn other_faults_still_end_the_process() {
    assert_eq!(in_child(fault_elsewhere).signal(), Some(libc::SIGBUS));
    for disposition in [libc::SIG_DFL, libc::SIG_IGN] {
        let status = in_child(|| {
            handle_sigbus(disposition, 0);
            fault_elsewhere();
        });
        assert_eq!(status.signal(), Some(libc::SIGBUS));
    }
}

#[test]
fn other_faults_reach_the_previous_handler() {
    extern "C" fn plain(_: c_int) {
        // SAFETY: _exit is async-signal-safe.
        unsafe { libc::_exit(40) }
    }
    extern "C" fn with_info(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: likewise, and `info` comes from the kernel.
        unsafe { libc::_exit(40 + (*info).si_code) }
    }
    for (handler, flags, code) in [
        (plain as *const (), 0, 40),
        (with_info as *const (), libc::SA_SIGINFO, 40 + libc::BUS_ADRERR),
    ] {
        let status = in_child(|| {
            handle_sigbus(handler as usize, flags);
            fault_elsewhere();
        });
        assert_eq!(status.code(), Some(code));
    }
}

#[test]
fn a_sent_sigbus_keeps_its_disposition() {
    for (disposition, signal) in [(libc::SIG_DFL, Some(libc::SIGBUS)), (libc::SIG_IGN, None)] {
        let status = in_child(|| {
            handle_sigbus(disposition, 0);
            let _watched = rings();
            // SAFETY: it signals only this child.
            unsafe { libc::raise(libc::SIGBUS) };
        });
        assert_eq!((status.signal(), status.success()), (signal, signal.is_none()));
    }
}
