//! Futures: awaited in any order, cancelled and dropped.

use futures_executor::block_on;

use super::{SoakWorker, test_codec::TestCodec, tracker::RequestTracker};
use crate::check::{SoakResult, require};

pub fn run_once(worker: &mut SoakWorker, test_codec: &TestCodec) -> SoakResult {
    let (mut tracker, mut futures) = (RequestTracker::new(test_codec), Vec::new());
    for tag in 0..worker.rng.u64(1..24) {
        let (request, terms) = tracker.new_request(&mut worker.rng)?;
        futures.push((tag, test_codec.codec.submit_with(request, terms)));
    }
    worker.rng.shuffle(&mut futures);
    for (tag, future) in futures {
        match worker.rng.u8(..10) {
            0 => {
                worker.stats.note("dropped", 1);
                continue;
            }
            1 if future.cancel() => tracker.cancelled(tag)?,
            _ => {}
        }
        let done = block_on(future);
        require(done.tag == tag, "a future gave another's completion")?;
        tracker.check_completion(done, &mut worker.stats)?;
    }
    Ok(())
}
