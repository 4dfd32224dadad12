//! Copies that report their checksum.

use wd_copy::{Buffer, Copier, Engine, Preference, Request, Verify, drivers::Udma};
use wd_core::{
    copy,
    driver::{Call, Compute},
    sum::{Algorithm, Task},
};
use wd_driver_sim::{Model, Sim};
use wd_drivers::{CpuCopy, CpuSum};

use crate::{MIB, noise, on_threads, plugins::compile};

fn sum(task: Task, src: &[u8]) -> u64 {
    CpuSum.run(Call::new(&(), task, src, &mut [])).unwrap().detail
}

#[test]
fn a_copy_or_fill_reports_the_checksum_of_what_it_wrote() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let (len, skip) = (random.usize(..200_000) >> random.u32(..18), random.usize(..64));
        let (mut src, mut dst) = (vec![0; len], vec![0xa5; skip + len]);
        random.fill(&mut src);
        let algorithm = *random.choice(Algorithm::ALL).unwrap();
        let (task, src, expected) = match random.bool() {
            true => (copy::Task::COPY, &src[..], src.clone()),
            false => (copy::Task::fill(7), &[][..], vec![7; len]),
        };
        let task = task.cold(random.bool()).with_checksum(algorithm);
        let outcome = CpuCopy.run(Call::new(&(), task, src, &mut dst[skip..])).unwrap();
        assert!(dst[skip..] == expected && dst[..skip].iter().all(|&byte| byte == 0xa5));
        assert_eq!(outcome.detail, sum(Task::new(algorithm), &expected), "{task:?}, {len}");
    }
}

#[test]
fn slices_segments_and_requests_have_the_checksum_of_their_bytes() {
    let (data, mut random) = (noise(1, 17 * MIB), fastrand::Rng::with_seed(4));
    let copier = on_threads(3).build().unwrap();
    for (len, &algorithm) in
        [0, 9, 70_001, 5 * MIB + 1, 17 * MIB].into_iter().zip(Algorithm::ALL.iter().cycle())
    {
        let (src, mut dst) = (&data[..len], vec![0; len + 3]);
        let expected = sum(Task::new(algorithm), src);
        assert_eq!(copier.copy_with_checksum(algorithm, src, &mut dst).unwrap(), expected);
        assert!(dst[..len] == *src);

        let (mut dst, cuts) = (vec![0; len + 3], [(); 2].map(|()| random.usize(..=len)));
        let (from, to): ([_; 2], [_; 2]) =
            (src.split_at(cuts[0]).into(), dst.split_at_mut(cuts[1]).into());
        let found = copier.copy_segments_with_checksum(algorithm, &from, &mut { to });
        assert!(found.unwrap() == expected && dst[..len] == *src);

        let mut request = request(algorithm, src);
        assert_eq!(copier.run_to_outcome(&mut request).unwrap().detail, expected);
        assert!(*request.dst == *src);
        assert_eq!(copier.submit(request).wait().result.unwrap().detail, expected);
    }
}

fn request(algorithm: Algorithm, src: &[u8]) -> Request {
    Request::new(copy::Task::COPY.with_checksum(algorithm), src, Buffer::with_capacity(src.len()))
}

#[test]
fn a_device_that_computes_no_checksum_gets_only_plain_copies() {
    let sim = Sim::builder().device(Model::new().udma(true)).build().unwrap();
    let engine = Engine::builder().driver(Udma::on(sim)).build().unwrap();
    let copier = |preference| {
        Copier::builder()
            .engine(&engine)
            .preference(preference)
            .verify(Verify::Never)
            .build()
            .unwrap()
    };
    let (preferring, mut plain) =
        (copier(Preference::PreferHardware), request(Algorithm::Crc32, b"x"));
    let done = preferring.submit(request(Algorithm::Crc32c, b"123456789")).wait();
    assert_eq!((done.driver, done.result.unwrap().detail), ("cpu", 0xe306_9283));

    let refused = copier(Preference::RequireHardware).run(&mut plain).unwrap_err();
    assert_eq!(refused.kind(), wd_copy::ErrorKind::Unsupported);
    plain.task = copy::Task::COPY;
    let done = preferring.submit(plain).wait();
    assert_eq!((done.driver, done.result.unwrap().detail), ("hisi_udma", 0));
}

#[test]
fn a_devices_checksum_is_verified_like_its_bytes() {
    let (_folder, file) = compile("summer.c", ["-DQUEUE=1", "-DDEFECT=SUMS_ROOM"]);
    let engine = Engine::builder().plugin(file).build().unwrap();
    let copier = Copier::builder().engine(&engine).preference(Preference::PreferHardware);
    let copier = copier.verify(Verify::Always).build().unwrap();
    // It copies every byte, and leaves an odd last one out of the checksum.
    for (len, driver) in [(150_000, "summer"), (150_001, "cpu")] {
        let src = noise(5, len);
        let done = copier.submit(request(Algorithm::Crc64Nvme, &src)).wait();
        let expected = sum(Task::new(Algorithm::Crc64Nvme), &src);
        assert_eq!((done.driver, done.result.unwrap().detail), (driver, expected));
    }
}

#[test]
fn a_cold_copy_has_its_crc32c_at_every_alignment_and_remainder() {
    let (data, task) = (noise(6, 70_000), copy::Task::COPY.cold(true));
    let task = task.with_checksum(Algorithm::Crc32c);
    for (round, len) in ((16 << 10) - 10..(16 << 10) + 600).chain([65_536; 64]).enumerate() {
        let (src, skip) = (&data[round % 61..][..len], round % 64);
        let mut dst = vec![0xa5; skip + len + 300];
        let outcome = CpuCopy.run(Call::new(&(), task, src, &mut dst[skip..])).unwrap();
        assert_eq!(outcome.detail, sum(Task::new(Algorithm::Crc32c), src), "{len} at {skip}");
        assert!(dst == [&vec![0xa5; skip], src, &[0xa5; 300]].concat(), "{len} at {skip}");
    }
}
