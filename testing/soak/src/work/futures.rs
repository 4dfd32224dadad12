//! Futures: awaited in any order, cancelled and dropped.

use futures_executor::block_on;

use super::{Worker, orders::Orders, subject::Subject};
use crate::check::{Checked, require};

pub fn play(worker: &mut Worker, subject: &Subject) -> Checked {
    let (mut orders, mut futures) = (Orders::new(subject), Vec::new());
    for tag in 0..worker.rng.u64(1..24) {
        let (request, terms) = orders.place(&mut worker.rng)?;
        futures.push((tag, subject.codec.submit_with(request, terms)));
    }
    worker.rng.shuffle(&mut futures);
    for (tag, future) in futures {
        match worker.rng.u8(..10) {
            0 => {
                worker.tally.note("dropped", 1);
                continue;
            }
            1 if future.cancel() => orders.cancelled(tag)?,
            _ => {}
        }
        let done = block_on(future);
        require(done.tag == tag, "a future gave another's completion")?;
        orders.settle(done, &mut worker.tally)?;
    }
    Ok(())
}
