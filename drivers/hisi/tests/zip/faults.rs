use std::time::Duration;

use wd_core::{
    Buffer, BufferPool, ErrorKind, Request, Verify,
    comp::{Format, Setup, Task},
};
use wd_driver_hisi::{Direct, Zip};
use wd_driver_sim::{Fault, Model};

use crate::rig::{Rig, assert_holds, pack, run, sample};

const SHORT: Duration = Duration::from_millis(30);
const LATE_WRITE: Fault = Fault::LateWrite { delay: Duration::from_secs(3600) };

fn open_error(rig: &Rig) -> String {
    let error = Direct::open(&rig.device, Setup::new(Format::Gzip), Task::Compress).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    error.cause().into()
}

#[test]
fn a_fault_closes_the_queue_and_frees_none_of_its_buffers() {
    let cases = [
        (Fault::Reset, "reset"),
        (Fault::Isolate, "reset"),
        (Fault::Hang, "in time"),
        (Fault::WrongTag, "wrong tag"),
        (Fault::WrongIndex, "slot"),
        (Fault::WrongLength, "lengths"),
        (Fault::Remove, "removed"),
    ];
    let plain = sample(2000);
    for (api, task) in [(2, Task::Compress), (3, Task::Compress), (3, Task::Chunk)] {
        for (fault, cause) in cases {
            let (rig, pool) = (Rig::api(api), BufferPool::builder(4096, 1).build().unwrap());
            let mut queue = rig.open(Format::Gzip, task);
            let mut request = Request::new(task, &plain[..], pool.take().unwrap());
            queue.run(&mut request).unwrap();
            rig.sim.device(0).inject_after(0, fault);
            if fault == Fault::Hang {
                queue.set_timeout(SHORT);
            }
            for _ in 0..2 {
                let error = queue.run(&mut request).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Unavailable);
                assert!(error.cause().contains(cause), "{fault:?}: {error}");
                assert!(*request.src == plain && request.dst.is_empty());
            }
            drop(request);
            assert_eq!(pool.available(), 0, "{fault:?}");
            assert_eq!(rig.counters().open_queues, 0);

            rig.sim.device(0).heal();
            assert_holds(Format::Gzip, &rig.pack(Format::Gzip, &plain, 4096).unwrap(), &plain);
        }
    }
}

#[test]
fn a_reset_in_the_middle_of_a_job_fails_it() {
    let rig = Rig::api(3);
    rig.sim.device(0).inject_after(2, Fault::Reset);
    let members = pack(Format::Gzip, &sample(1000)).repeat(4);
    assert_eq!(rig.unpack(Format::Gzip, &members, 4000), Err(ErrorKind::Unavailable));
}

#[test]
fn a_late_write_touches_nothing_that_the_caller_has() {
    let kinds = [(Task::Compress, false), (Task::Chunk, false), (Task::Compress, true)];
    let faults = [LATE_WRITE, Fault::FailedDrain { delay: Duration::from_secs(3600) }];
    for (fault, (task, is_scattered)) in
        faults.into_iter().flat_map(|it| kinds.map(|kind| (it, kind)))
    {
        let (rig, pool) = (Rig::api(3), BufferPool::builder(4096, 2).build().unwrap());
        let mut queue = rig.open(Format::Gzip, task);
        queue.set_timeout(SHORT);
        rig.sim.device(0).inject_after(0, fault);
        let mut request = Request::new(task, sample(1000), pool.take().unwrap());
        let result = if is_scattered {
            let Request { src, dst, .. } = &mut request;
            queue.run_scattered(std::slice::from_mut(src), std::slice::from_mut(dst))
        } else {
            queue.run(&mut request)
        };
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Unavailable);
        drop(queue);

        let mut ours: Vec<_> = std::iter::from_fn(|| pool.take()).collect();
        ours.push(request.dst);
        ours.extend((0..8).map(|_| Buffer::with_capacity(4096)));
        ours.iter_mut().for_each(|buffer| buffer.room_mut().fill(1));
        rig.sim.device(0).flush_late_writes();
        assert_eq!(rig.counters().late_writes, 1);
        assert!(ours.iter_mut().all(|buffer| buffer.room_mut() == [1; 4096]));
        assert!(*request.src == sample(1000));
    }
}

#[test]
fn a_scattered_request_meets_faults_like_any_other() {
    for fault in
        [Fault::Reset, Fault::WrongTag, Fault::WrongIndex, Fault::WrongLength, Fault::Remove]
    {
        let rig = Rig::api(3);
        let mut queue = rig.open(Format::Zlib, Task::Compress);
        rig.sim.device(0).inject_after(0, fault);
        let (mut src, mut dst) = ([sample(99).into()], [Buffer::with_capacity(400)]);
        let error = queue.run_scattered(&mut src, &mut dst).unwrap_err();
        assert_eq!((error.kind(), rig.counters().open_queues), (ErrorKind::Unavailable, 0));
        assert!(*src[0] == sample(99) && dst[0].is_empty());
    }
}

#[test]
fn a_failed_open_names_its_cause() {
    let rig = Rig::new(Model::new().queues(1));
    rig.sim.device(0).inject(Fault::BusyOpen { times: 1 });
    assert!(open_error(&rig).contains("no free queue"));
    let mut queue = rig.open(Format::Gzip, Task::Compress);
    assert!(open_error(&rig).contains("no free queue"));
    assert_holds(Format::Gzip, &run(&mut queue, Task::Compress, b"x", 999).unwrap(), b"x");
    drop(queue);

    rig.sim.device(0).inject(Fault::Isolate);
    assert!(Zip::on(rig.sim.clone()).first_device().unwrap_err().cause().contains("isolated"));
    rig.sim.device(0).inject(Fault::Remove);
    assert!(open_error(&rig).contains("removed"));
}

#[test]
fn a_wrong_result_is_an_error_unless_the_device_is_trusted() {
    let plain = sample(2000);
    for format in [Format::Deflate, Format::Zlib, Format::Gzip] {
        let rig = Rig::api(3);
        let packed = rig.pack(format, &plain, 4096).unwrap();
        for (task, src) in
            [(Task::Compress, &plain), (Task::Chunk, &plain), (Task::Decompress, &packed)]
        {
            let spoiled = |verify: Option<Verify>| {
                let mut queue = rig.open(format, task);
                verify.inspect(|&verify| queue.set_verify(verify));
                rig.sim.device(0).inject(Fault::CorruptOutput);
                queue
            };
            assert_eq!(run(&mut spoiled(None), task, src, 4096), Err(ErrorKind::Unavailable));
            assert!(run(&mut spoiled(Some(Verify::Never)), task, src, 4096).is_ok());
            if task != Task::Chunk {
                let mut src: Vec<_> = src.chunks(500).map(Buffer::from).collect();
                let mut dst = [(); 4].map(|()| Buffer::with_capacity(1000));
                let error = spoiled(None).run_scattered(&mut src, &mut dst).unwrap_err();
                assert!(error.cause().contains("verification") && dst[0].is_empty(), "{error}");
            }
        }
    }
}
