//! Tracks one scenario's requests, each of which must complete exactly once.

use std::time::Duration;

use fastrand::Rng;
use wd_comp::{Buffer, Completion, Custody, ErrorKind, Request, Terms};

use super::test_codec::{PRIORITIES, TestCodec};
use crate::{
    check::{SoakResult, decodes_to, require, same},
    data::{pick, piece},
    stats::WorkStats,
};

pub const LENGTHS: [usize; 6] = [2, 600, 4096, 4096, 16 << 10, 80 << 10];

pub struct RequestTracker<'a> {
    test_codec: &'a TestCodec,
    /// By tag. One that has completed is `None`.
    open: Vec<Option<TrackedRequest>>,
}

struct TrackedRequest {
    plain: &'static [u8],
    /// The input, if it is to be decompressed.
    packed: Option<Vec<u8>>,
    has_deadline: bool,
    is_cancelled: bool,
}

impl<'a> RequestTracker<'a> {
    pub fn new(test_codec: &'a TestCodec) -> Self {
        Self { test_codec, open: Vec::new() }
    }

    pub fn new_request(&mut self, rng: &mut Rng) -> SoakResult<(Request, Terms)> {
        let (plain, cpu_codec) = (piece(rng, &LENGTHS), &self.test_codec.cpu_codec);
        let packed = rng.bool().then(|| cpu_codec.compress(plain)).transpose()?;
        let request = match &packed {
            Some(packed) => Request::decompress(&packed[..], Buffer::with_capacity(plain.len())),
            None => Request::compress(plain, Buffer::with_capacity(cpu_codec.bound(plain.len()))),
        };
        let (mut terms, has_deadline) = (Terms::new(), rng.u8(..8) == 0);
        if has_deadline {
            terms = terms.timeout(Duration::from_micros(pick(rng, &[0, 500, 5000, 50_000])));
        }
        if rng.u8(..4) == 0 {
            terms = terms.priority(pick(rng, &PRIORITIES));
        }
        self.open.push(Some(TrackedRequest { plain, packed, has_deadline, is_cancelled: false }));
        Ok((request.tag(self.open.len() as u64 - 1), terms))
    }

    /// Call when `cancel` has returned true.
    pub fn cancelled(&mut self, tag: u64) -> SoakResult {
        let tracked =
            self.open[tag as usize].as_mut().ok_or("a completed request was cancelled")?;
        tracked.is_cancelled = true;
        Ok(())
    }

    pub fn check_completion(&mut self, done: Completion, stats: &mut WorkStats) -> SoakResult {
        let tracked = self.open.get_mut(done.tag as usize).and_then(Option::take);
        let tracked = tracked.ok_or("a request completed twice")?;
        if done.custody != Custody::Withheld {
            same(&done.src, tracked.packed.as_deref().unwrap_or(tracked.plain))?;
        }
        let was_cancelled = done.result.as_ref().is_err_and(|it| it.kind() == ErrorKind::Cancelled);
        require(was_cancelled == tracked.is_cancelled, "a completion contradicts `cancel`")?;
        match &done.result {
            Ok(_) if tracked.packed.is_some() => same(&done.dst, tracked.plain)?,
            Ok(_) => decodes_to(self.test_codec.codec.format(), &done.dst, tracked.plain)?,
            Err(error) => {
                let is_late = tracked.has_deadline && error.kind() == ErrorKind::TimedOut;
                let may_fail = was_cancelled || is_late || self.test_codec.may_fail_with(error);
                return stats.expect_error(error, may_fail);
            }
        }
        stats.pass(tracked.plain.len());
        Ok(())
    }

    pub fn outstanding(&self) -> u64 {
        self.open.iter().flatten().count() as u64
    }
}

#[cfg(test)]
mod tests {
    use futures_executor::block_on;
    use wd_comp::{Engine, Error};

    use super::*;

    /// Runs a request, applies `change`, and checks the completion.
    fn check_completion(change: fn(&mut Completion, &mut RequestTracker)) -> SoakResult {
        let (mut rng, engine) = (Rng::with_seed(3), Engine::builder().threads(1).build()?);
        let test_codec = TestCodec::on_hardware(&engine, &mut rng)?;
        let mut tracker = RequestTracker::new(&test_codec);
        let mut done = block_on(test_codec.codec.submit(tracker.new_request(&mut rng)?.0));
        change(&mut done, &mut tracker);
        tracker.check_completion(done, &mut WorkStats::default())
    }

    #[test]
    fn only_a_first_and_right_completion_settles() {
        check_completion(|_, _| ()).unwrap();
        check_completion(|done, _| done.dst.iter_mut().for_each(|byte| *byte ^= 1)).unwrap_err();
        check_completion(|done, _| done.src[0] ^= 1).unwrap_err();
        check_completion(|_, tracker| tracker.open[0] = None).unwrap_err();
        check_completion(|_, tracker| tracker.cancelled(0).unwrap()).unwrap_err();
        check_completion(|done, _| done.result = Err(Error::new(ErrorKind::Unavailable, "")))
            .unwrap_err();
    }
}
