//! Scattered pulls from a pool whose pages are being rewritten, into the program's own memory.

use wd_copy::{Destination, ErrorKind, PagePool, Region, Source};

use super::{
    SoakWorker,
    test_codec::PRIORITIES,
    transfers::{PeerPair, is_injected, room},
};
use crate::{
    check::{SoakResult, require},
    data::pick,
};

const PAGES: usize = 16;
const PAGE: usize = 12 << 10;
const KEY: u64 = 1;

pub fn run_once(worker: &mut SoakWorker) -> SoakResult {
    let (testbed, rng) = (worker.testbed, &mut worker.rng);
    let pair = match &worker.pair {
        Some(pair) => pair,
        None => {
            let uri = testbed.new_uri(worker.prefers_tcp);
            worker.pair.insert(PeerPair::connect(&testbed.network, &uri)?)
        }
    };
    let ([store, client], pool) = (&pair.ends, PagePool::new(room(PAGES * PAGE, rng)?, PAGE)?);
    // Every byte of a page has its number in the low half, and its version in the high one.
    let rewrite = |page: usize, version: u8| {
        pool.take(page..page + 1).map(|mut taken| taken.fill(version << 4 | page as u8))
    };
    (0..PAGES).try_for_each(|page| rewrite(page, 0))?;
    let exposure = store.expose(KEY, Source::from(&pool).checksums(rng.bool()))?;

    let wanted = Vec::from_iter((0..rng.usize(1..=PAGES)).map(|_| rng.usize(..PAGES)));
    let ranges = wanted.iter().map(|&page| (page * PAGE) as u64..((page + 1) * PAGE) as u64);
    let places = (0..wanted.len()).rev().map(|slot| slot * PAGE..(slot + 1) * PAGE);
    let mine = Region::from_owner(vec![0xff; wanted.len() * PAGE].into_boxed_slice());
    let destination = Destination::scattered(mine, places).priority(pick(rng, &PRIORITIES));
    let pulled = client.pull_ranges(KEY, ranges, destination);
    for version in 1..15 {
        // It is refused while the pull holds that page.
        _ = rewrite(rng.usize(..PAGES), version);
    }
    let mut finished = pulled.wait();
    exposure.withdraw();
    require(pool.take(0..PAGES).is_ok(), "a page is still held after its pull")?;

    let mine = finished.regions.pop().and_then(|region| region.into_owner::<Box<[u8]>>().ok());
    let mine = mine.ok_or("the program's memory did not come back")?;
    if let Err(error) = finished.result {
        let was_taken =
            error.kind() == ErrorKind::Unavailable && error.cause().contains("rewritten");
        return worker.stats.expect_error(&error, was_taken || is_injected(&error));
    }
    for (got, page) in mine.rchunks(PAGE).zip(wanted) {
        require(usize::from(got[0] & 15) == page && got[0] != 0xff, "a page is out of place")?;
        require(got.iter().all(|&byte| byte == got[0]), "a page was seen half written")?;
    }
    worker.stats.pass(mine.len());
    Ok(())
}
