//! Sync calls, channels and futures.

use futures_executor::block_on;
use wd_sum::{Algorithm, Checksummer, Engine, ErrorKind, Preference, drivers::CpuSum};

use crate::{MIB, bitwise, each_on_threads, noise};

#[test]
fn owned_requests_run_by_call_channel_and_future() {
    for summer in each_on_threads(2) {
        let page = |tag: u64| noise(tag, 300 * tag as usize);
        let expected = |tag| bitwise(summer.algorithm(), &page(tag));
        assert_eq!(summer.run(&mut summer.request(page(3))).unwrap(), expected(3));

        let (mut channel, mut tags) = (summer.channel(8).unwrap(), Vec::new());
        (0..8).for_each(|tag| channel.submit(summer.request(page(tag)).tag(tag)).unwrap());
        let mut check = |done: wd_sum::Completion| {
            assert_eq!(done.result.unwrap().detail, expected(done.tag));
            assert!(*done.src == page(done.tag) && done.dst.is_empty());
            tags.push(done.tag);
        };
        while channel.wait(8, &mut check) > 0 {}
        tags.sort_unstable();
        assert_eq!(tags, Vec::from_iter(0..8));

        let done = block_on(summer.submit(summer.request_after(expected(2), page(5)).unwrap()));
        let whole = bitwise(summer.algorithm(), &[page(2), page(5)].concat());
        assert_eq!((done.driver, done.result.unwrap().detail), ("cpu", whole));
    }
}

#[test]
fn a_long_slice_in_pieces_has_the_checksum_of_one_request() {
    let data = noise(5, 9 * MIB + 13);
    for summer in [each_on_threads(1), each_on_threads(4)].concat() {
        for len in [MIB + 1, 4 * MIB - 1, 4 * MIB, data.len()] {
            let whole = summer.run(&mut summer.request_after(77, &data[..len]).unwrap());
            assert_eq!(summer.update(77, &data[..len]).unwrap(), whole.unwrap(), "{len}");
        }
    }
}

#[test]
fn the_statistics_count_its_bytes() {
    let summer = &each_on_threads(1)[1];
    summer.checksum(&[7; 5000]).unwrap();
    let stats = summer.engine().stats();
    let [(driver, totals)] = &stats.by_driver()[..] else { panic!("{stats:?}") };
    assert_eq!((*driver, totals.requests, totals.bytes_in, totals.bytes_out), ("cpu", 1, 5000, 0));
    assert!(stats.contexts.iter().all(|context| context.operation == "sum"));
}

#[test]
fn a_value_that_is_too_wide_is_not_continued() {
    let crc32 = Checksummer::new(Algorithm::Crc32).unwrap();
    let errors = [crc32.update(1 << 32, b"x").err(), crc32.request_after(!0, vec![1]).err()];
    for error in errors.map(Option::unwrap) {
        assert!(error.kind() == ErrorKind::InvalidSetting && error.cause().contains("32 bits"));
    }
    assert_eq!(crc32.update(0xffff_ffff, b"").unwrap(), 0xffff_ffff);
}

#[test]
fn hardware_that_is_required_and_absent_is_an_error() {
    let builder = Checksummer::builder(Algorithm::Crc32c).preference(Preference::RequireHardware);
    let engine = Engine::builder().builtin_drivers(false).driver(CpuSum).build().unwrap();
    let error = builder.engine(&engine).build().unwrap_err();
    assert!(error.cause().contains("no hardware"), "{error}");
}
