//! The exported symbol, called as a host in C would. It is a program of its own because it needs
//! the process's logger and allocator.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::{Cell, RefCell},
    ffi::{CStr, c_char},
    mem, ptr, thread,
    time::{Duration, Instant},
};

use wd_driver_plugin::abi;

#[forbid(unsafe_code)]
mod plugin {
    use wd_driver_sim::{Model, Sim};

    wd_driver_plugin::export! {
        name: "both",
        compression: wd_driver_cpu::Cpu,
        compression: wd_driver_hisi::Zip::on(Sim::builder().device(Model::new()).build()?),
    }
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static LOGGED: RefCell<Vec<(u32, String)>> = const { RefCell::new(Vec::new()) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: our caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: our caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

unsafe extern "C" fn log(level: u32, message: *const c_char) {
    // SAFETY: the plugin passes a C string.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned();
    LOGGED.with_borrow_mut(|logged| logged.push((level, message)));
}

/// A later wd's.
static HOST: abi::Host =
    abi::Host { size: abi::size::<abi::Host>(), abi_version: abi::VERSION + 1, log };

fn device(index: u32) -> abi::Device {
    let (mut device, mut cause) = (ptr::null(), ptr::null());
    // SAFETY: the arguments are as the header says.
    unsafe {
        let table = *plugin::wd_plugin_entry(&HOST);
        assert_eq!((CStr::from_ptr(table.name), table.abi_version), (c"both", abi::VERSION));
        assert_eq!(table.probe.unwrap()(index, &mut device, &mut cause), abi::OK);
        *device
    }
}

fn job(task: u32, format: u32, level: i32) -> abi::Job {
    // SAFETY: zero is a value of every field.
    abi::Job { size: abi::size::<abi::Job>(), task, format, level, ..unsafe { mem::zeroed() } }
}

fn run(device: &abi::Device, job: &abi::Job) -> abi::Report {
    // SAFETY: zero is a value of every field, and the arguments are as the header says.
    unsafe {
        let mut report = mem::zeroed();
        (*device.compute).run.unwrap()(device.this, job, &mut report);
        report
    }
}

#[test]
fn records_reach_the_host_s_log() {
    device(0);
    LOGGED.take();
    log::warn!("fan {} is\0slow", 2);
    log::debug!("detail");
    log::trace!("noise");
    let expected = [(abi::LOG_WARN, "fan 2 is slow".into()), (abi::LOG_DEBUG, "detail".into())];
    assert_eq!(LOGGED.take(), expected);
}

#[test]
fn unknown_kinds_of_job_are_refused() {
    let cpu = device(0);
    let accepts = |kind: &abi::Job| {
        let size = abi::size::<abi::Lengths>();
        let mut lengths = abi::Lengths { size, shortest: 0, longest: usize::MAX };
        // SAFETY: the arguments are as the header says.
        unsafe { cpu.accepts.unwrap()(cpu.this, kind, &mut lengths) != 0 }
    };
    let known = job(abi::TASK_COMPRESS, abi::FORMAT_GZIP, 12);
    assert!(accepts(&known));
    assert_eq!(run(&cpu, &known).status, abi::OUTPUT_FULL, "null buffers are empty ones");
    let tasks = [0, 4, 5, u32::MAX].map(|task| abi::Job { task, ..known });
    let formats = [0, 7, u32::MAX].map(|format| abi::Job { format, ..known });
    let levels = [-1, 13, i32::MIN].map(|level| abi::Job { level, ..known });
    for kind in tasks.iter().chain(&formats).chain(&levels) {
        assert!(!accepts(kind) && run(&cpu, kind).status == abi::DECLINED, "{kind:?}");
    }
}

#[test]
fn neither_shape_allocates_per_job() {
    let (cpu, zip, plain, mut packed) = (device(0), device(1), [7; 2000], [0; 3000]);
    let job = abi::Job {
        src: plain.as_ptr(),
        src_len: plain.len(),
        dst: packed.as_mut_ptr(),
        dst_len: packed.len(),
        ..job(abi::TASK_COMPRESS, abi::FORMAT_GZIP, 6)
    };
    // SAFETY: the calls are as the header says, and the buffers outlive the queue.
    unsafe {
        let (ops, mut opening) = (*zip.queue, mem::zeroed());
        assert_eq!(ops.open.unwrap()(zip.this, &mut opening), abi::OK);
        let (queue, start) = (opening.queue, Instant::now());
        let round = || {
            assert_eq!(run(&cpu, &job).status, abi::OK);
            assert_eq!(run(&cpu, &abi::Job { task: 0, ..job }).status, abi::DECLINED);
            let (mut report, mut count, mut cause) = (mem::zeroed(), 0, ptr::null());
            assert_eq!(ops.submit.unwrap()(queue, &job, 1, &mut cause), abi::OK);
            while count == 0 {
                assert!(start.elapsed() < Duration::from_secs(30));
                let status = ops.reap.unwrap()(queue, &mut report, 1, &mut count, &mut cause);
                assert_eq!(status, abi::OK);
                thread::yield_now();
            }
            assert_eq!((report.status, report.consumed), (abi::OK, plain.len()));
        };
        round();
        let before = ALLOCATIONS.get();
        (0..20).for_each(|_| round());
        assert_eq!(ALLOCATIONS.get(), before);
        ops.quiesce.unwrap()(queue);
        ops.close.unwrap()(queue);
    }
}
