//! One job that runs on a server. It works on copies, and never holds the job's own memory.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Task},
    driver::Call,
};
use wd_rpc::{Exposure, Peer, Region, Transfer};

use super::link::ServerLink;
use crate::protocol::{self, Data, Failure, MAX_INLINE_LEN, RUN, RunRequest, RunResponse, Work};

const INVALID_ANSWER: Error =
    Error::new(ErrorKind::Unavailable, "the server's answer is impossible");

/// A job's own result, with its output. A failure of the link or the server is reported in an outer
/// `Result`.
pub(super) type RemoteResult = Result<(Outcome<Compression>, Vec<u8>)>;

pub(super) struct RemoteJob {
    call: wd_rpc::Call<Result<RunResponse, Failure>>,
    _input: Option<Exposure>,
    output: Option<Transfer>,
    task: Task,
    len: usize,
    room: usize,
    must_fit: bool,
}

impl RemoteJob {
    pub(super) fn start(
        link: &ServerLink,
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
        let bound = protocol::output_bound(job.setup.format, task, len, max_output);
        let output = (room.min(bound) > MAX_INLINE_LEN)
            .then(|| peer.receive(key, Region::from(vec![0; room.min(bound)])));
        let request =
            RunRequest { work, max_window_bits: job.setup.max_window_bits, input, room, key };
        let call = link.context.request(&link.endpoint, RUN, &request).start();
        let must_fit = protocol::compresses(task) && room >= bound;
        Ok(Self { call, _input, output, task, len, room, must_fit })
    }

    pub(super) async fn finish(mut self) -> Result<RemoteResult> {
        let mut response = match (&mut self.call).await?.map_err(Error::from) {
            Ok(response) => response,
            Err(error) if error.kind() == ErrorKind::OutputFull && self.must_fit => {
                return Err(INVALID_ANSWER);
            }
            Err(error) => return Ok(Err(error)),
        };
        let mut outcome = Outcome::chunk(response.consumed, response.output.len, response.checksum);
        outcome.detail.ended = response.ended;
        if !outcome.is_possible(self.task, self.len, self.room) {
            return Err(INVALID_ANSWER);
        }
        let bytes = match response.output.inline.take() {
            Some(bytes) => bytes.into_vec(),
            None => {
                let mut finished = self.output.take().ok_or(INVALID_ANSWER)?.await;
                let len = finished.result?.bytes as usize;
                let mut bytes = finished.regions.pop().ok_or(INVALID_ANSWER)?.into_vec();
                bytes.truncate(len);
                bytes
            }
        };
        response.output.check(&bytes)?;
        Ok(Ok((outcome, bytes)))
    }
}
