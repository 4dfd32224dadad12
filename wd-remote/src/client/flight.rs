//! One job's way to a server and back. It works on copies, and never sees the job's own memory.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Task},
    driver::Call,
};
use wd_rpc::{Exposure, Peer, Region, Transfer};

use super::link::Link;
use crate::protocol::{self, Data, Failure, INLINE, Order, Product, RUN, Work};

const IMPOSSIBLE: Error = Error::new(ErrorKind::Unavailable, "the server's answer is impossible");

/// A job's result and its output. An error around this is the link's or the server's fault.
pub(super) type Landing = Result<(Outcome<Compression>, Vec<u8>)>;

pub(super) struct Flight {
    call: wd_rpc::Call<Result<Product, Failure>>,
    _input: Option<Exposure>,
    output: Option<Transfer>,
    task: Task,
    len: usize,
    room: usize,
    must_fit: bool,
}

impl Flight {
    pub(super) fn start(
        link: &Link,
        peer: &Peer,
        job: &Call<'_, Compression>,
        max_output: usize,
    ) -> Result<Self> {
        let (task, len, room, key) = (job.task, job.src.len(), job.dst.len(), link.new_key());
        let work = Work::new(job.setup, task).ok_or(Error::new(
            ErrorKind::Unsupported,
            "no server takes this task or its settings",
        ))?;
        let input = Data::describe(job.src);
        let _input =
            input.inline.is_none().then(|| peer.expose(key, job.src.to_vec())).transpose()?;
        let most = protocol::most_output(job.setup.format, task, len, max_output);
        let output = (room.min(most) > INLINE)
            .then(|| peer.receive(key, Region::from(vec![0; room.min(most)])));
        let order = Order { work, max_window_bits: job.setup.max_window_bits, input, room, key };
        let call = link.context.request(&link.endpoint, RUN, &order).start();
        let must_fit = protocol::compresses(task) && room >= most;
        Ok(Self { call, _input, output, task, len, room, must_fit })
    }

    pub(super) async fn land(mut self) -> Result<Landing> {
        let mut product = match (&mut self.call).await?.map_err(Error::from) {
            Ok(product) => product,
            Err(error) if error.kind() == ErrorKind::OutputFull && self.must_fit => {
                return Err(IMPOSSIBLE);
            }
            Err(error) => return Ok(Err(error)),
        };
        let mut outcome = Outcome::chunk(product.consumed, product.output.len, product.checksum);
        outcome.detail.ended = product.ended;
        if !outcome.is_possible(self.task, self.len, self.room) {
            return Err(IMPOSSIBLE);
        }
        let bytes = match product.output.inline.take() {
            Some(bytes) => bytes.into_vec(),
            None => {
                let mut finished = self.output.take().ok_or(IMPOSSIBLE)?.await;
                let len = finished.result?.bytes as usize;
                let mut bytes = finished.regions.pop().ok_or(IMPOSSIBLE)?.into_vec();
                bytes.truncate(len);
                bytes
            }
        };
        product.output.check(&bytes)?;
        Ok(Ok((outcome, bytes)))
    }
}
