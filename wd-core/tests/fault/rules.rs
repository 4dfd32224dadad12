//! Rules set at run time.
#![allow(unsafe_code)]

use std::thread;

use wd_core::fault::{self, Point, Rule};

use crate::{child, firings};

#[test]
fn random_firings_are_those_of_libcs_nrand48() {
    let point = Point::new("random", 1);
    for (seed, x, y, interval) in [(0, 1, 2, 1), (123, 20, 100, 3), (u32::MAX, 1 << 29, 1 << 30, 1)]
    {
        let mut state = [seed as u16, (seed >> 16) as u16, 0];
        // SAFETY: the state is the three shorts that it takes, and no other thread calls it.
        let mut draw = || unsafe { libc::nrand48(state.as_mut_ptr()) } as u32;
        let expected: Vec<_> =
            (1..=3000).filter(|visit| visit % interval == 0 && draw() % y < x).collect();
        fault::set(&point, Rule::new().probability(x, y).interval(interval).seed(seed));
        assert_eq!(firings(&point, 3000), expected);
    }
}

#[test]
fn zeros_intervals_and_limits_mean_what_they_do_in_cart() {
    let point = Point::new("edges", 2);
    for (rule, expected) in [
        (Rule::new().probability(0, 0), &[][..]),
        (Rule::new().probability(1, 0).interval(0), &[1, 2, 3, 4, 5, 6]),
        (Rule::new().probability(9, 2).interval(3), &[3, 6]),
        (Rule::new().interval(2).max_faults(2), &[2, 4]),
    ] {
        fault::set(2, rule);
        assert_eq!(firings(&point, 6), expected);
        let counts = fault::counts(2);
        assert_eq!((counts.visits, counts.firings), (6, expected.len() as u64));
    }
}

#[test]
fn the_newer_of_name_and_number_wins_until_it_is_cleared() {
    let point = Point::new("two.ways", 3);
    fault::enable();
    fault::set(3, Rule::new().err_code(-5));
    fault::set("Two.Ways", Rule::new().argument("€".repeat(2000)));
    assert_eq!(point.fires().unwrap().argument(), Some("€".repeat(1365).as_str()));
    fault::clear("two.ways");
    let firing = point.fires().unwrap();
    assert_eq!((firing.err_code(), firing.argument()), (-5, None));
    fault::clear(3);
    assert!(point.fires().is_none());
}

#[test]
fn threads_never_pass_the_limit() {
    static POINT: Point = Point::new("shared", 4);
    fault::set(&POINT, Rule::new().probability(1, 2).max_faults(5000));
    let threads = [(); 4].map(|()| thread::spawn(|| firings(&POINT, 5000).len()));
    assert_eq!(threads.map(|thread| thread.join().unwrap()).iter().sum::<usize>(), 5000);
    assert_eq!(fault::counts(&POINT).visits, 20_000);
}

#[test]
fn the_switch_pauses_rules_and_clear_all_ends_them() {
    child::body(|| {
        let point = Point::new("switched", 5);
        fault::set(5, Rule::new());
        assert!(point.fires().is_none());
        assert_eq!(firings(&point, 1), [1]);
        fault::disable();
        assert!(point.fires().is_none());
        assert_eq!(fault::counts(5).visits, 1);
        fault::clear_all();
        assert_eq!(firings(&point, 1), []);
    });
    child::run(".", &[]);
}
