//! Copies that report their checksum.

use wd_core::{
    copy,
    driver::{Call, Compute},
    sum::{Algorithm, Task},
};
use wd_drivers::{CpuCopy, CpuSum};

fn sum(task: Task, src: &[u8]) -> u64 {
    CpuSum.run(Call::new(&(), task, src, &mut [])).unwrap().detail
}

#[test]
fn pieces_continue_and_combine_to_the_published_check_values() {
    let published = [0xcbf4_3926, 0xe306_9283, 0xae8b_1486_0a79_9888];
    for (&algorithm, whole) in Algorithm::ALL.iter().zip(published) {
        for cut in 0..=9 {
            let (task, (head, tail)) = (Task::new(algorithm), b"123456789".split_at(cut));
            let (first, second) = (sum(task, head), sum(task, tail));
            assert_eq!(sum(task.after(first), tail), whole);
            assert_eq!(algorithm.combine(first, second, tail.len() as u64), whole);
        }
    }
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
