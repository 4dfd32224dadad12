//! One scene's requests, each of which must complete exactly once.

use std::time::Duration;

use fastrand::Rng;
use wd_comp::{Buffer, Completion, Custody, ErrorKind, Request, Terms};

use super::subject::{PRIORITIES, Subject};
use crate::{
    check::{Checked, decodes_to, require, same},
    data::{pick, piece},
    tally::Tally,
};

pub const LENGTHS: [usize; 6] = [2, 600, 4096, 4096, 16 << 10, 80 << 10];

pub struct Orders<'a> {
    subject: &'a Subject,
    /// By tag. One that has completed is `None`.
    open: Vec<Option<Order>>,
}

struct Order {
    plain: &'static [u8],
    /// The input, if it is to be decompressed.
    packed: Option<Vec<u8>>,
    has_deadline: bool,
    is_cancelled: bool,
}

impl<'a> Orders<'a> {
    pub fn new(subject: &'a Subject) -> Self {
        Self { subject, open: Vec::new() }
    }

    pub fn place(&mut self, rng: &mut Rng) -> Checked<(Request, Terms)> {
        let (plain, packer) = (piece(rng, &LENGTHS), &self.subject.packer);
        let packed = rng.bool().then(|| packer.compress(plain)).transpose()?;
        let request = match &packed {
            Some(packed) => Request::decompress(&packed[..], Buffer::with_capacity(plain.len())),
            None => Request::compress(plain, Buffer::with_capacity(packer.bound(plain.len()))),
        };
        let (mut terms, has_deadline) = (Terms::new(), rng.u8(..8) == 0);
        if has_deadline {
            terms = terms.timeout(Duration::from_micros(pick(rng, &[0, 500, 5000, 50_000])));
        }
        if rng.u8(..4) == 0 {
            terms = terms.priority(pick(rng, &PRIORITIES));
        }
        self.open.push(Some(Order { plain, packed, has_deadline, is_cancelled: false }));
        Ok((request.tag(self.open.len() as u64 - 1), terms))
    }

    /// Call when `cancel` has returned true.
    pub fn cancelled(&mut self, tag: u64) -> Checked {
        let order = self.open[tag as usize].as_mut().ok_or("a completed request was cancelled")?;
        order.is_cancelled = true;
        Ok(())
    }

    pub fn settle(&mut self, done: Completion, tally: &mut Tally) -> Checked {
        let order = self.open.get_mut(done.tag as usize).and_then(Option::take);
        let order = order.ok_or("a request completed twice")?;
        if done.custody != Custody::Withheld {
            same(&done.src, order.packed.as_deref().unwrap_or(order.plain))?;
        }
        let was_cancelled = done.result.as_ref().is_err_and(|it| it.kind() == ErrorKind::Cancelled);
        require(was_cancelled == order.is_cancelled, "a completion contradicts `cancel`")?;
        match &done.result {
            Ok(_) if order.packed.is_some() => same(&done.dst, order.plain)?,
            Ok(_) => decodes_to(self.subject.codec.format(), &done.dst, order.plain)?,
            Err(error) => {
                let is_late = order.has_deadline && error.kind() == ErrorKind::TimedOut;
                let may_fail = was_cancelled || is_late || self.subject.may_fail_with(error);
                return tally.excuse(error, may_fail);
            }
        }
        tally.pass(order.plain.len());
        Ok(())
    }

    pub fn unsettled(&self) -> u64 {
        self.open.iter().flatten().count() as u64
    }
}

#[cfg(test)]
mod tests {
    use futures_executor::block_on;
    use wd_comp::{Engine, Error};

    use super::*;

    /// Runs a request, and settles its completion after `change`.
    fn settle(change: fn(&mut Completion, &mut Orders)) -> Checked {
        let (mut rng, engine) = (Rng::with_seed(3), Engine::builder().threads(1).build()?);
        let subject = Subject::on_hardware(&engine, &mut rng)?;
        let mut orders = Orders::new(&subject);
        let mut done = block_on(subject.codec.submit(orders.place(&mut rng)?.0));
        change(&mut done, &mut orders);
        orders.settle(done, &mut Tally::default())
    }

    #[test]
    fn only_a_first_and_right_completion_settles() {
        settle(|_, _| ()).unwrap();
        settle(|done, _| done.dst.iter_mut().for_each(|byte| *byte ^= 1)).unwrap_err();
        settle(|done, _| done.src[0] ^= 1).unwrap_err();
        settle(|_, orders| orders.open[0] = None).unwrap_err();
        settle(|_, orders| orders.cancelled(0).unwrap()).unwrap_err();
        settle(|done, _| done.result = Err(Error::new(ErrorKind::Unavailable, ""))).unwrap_err();
    }
}
