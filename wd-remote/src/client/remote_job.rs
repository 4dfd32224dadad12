//! One job that runs on a server. It works on copies, and never holds the job's own memory.

use wd_core::{Error, ErrorKind, Outcome, Result, driver::Call};
use wd_rpc::{Exposure, Peer, Region, Transfer};

use super::link::ServerLink;
use crate::{
    operation::Served,
    protocol::{Answer, Data, MAX_INLINE_LEN, RunRequest},
};

const INVALID_ANSWER: Error =
    Error::new(ErrorKind::Unavailable, "the server's answer is impossible");

/// A job's own result, with its output. A failure of the link or the server is reported in an outer
/// `Result`.
pub(super) type RemoteResult<O> = Result<(Outcome<O>, Vec<u8>)>;

pub(super) struct RemoteJob<O: Served> {
    call: wd_rpc::Call<Answer<O>>,
    _input: Option<Exposure>,
    output: Option<Transfer>,
    task: O::Task,
    len: usize,
    room: usize,
    must_fit: bool,
}

impl<O: Served> RemoteJob<O> {
    pub(super) fn start(
        link: &ServerLink,
        peer: &Peer,
        job: &Call<'_, O>,
        max_output: usize,
    ) -> Result<Self> {
        let (task, len, room, key) = (job.task, job.src.len(), job.dst.len(), link.new_key());
        let (work, arguments) = O::encode(job.setup, task).ok_or(Error::new(
            ErrorKind::Unsupported,
            "no server takes this task or its settings",
        ))?;
        let input = Data::describe(job.src);
        let _input =
            input.inline.is_none().then(|| peer.expose(key, job.src.to_vec())).transpose()?;
        let bound = O::bound(job.setup, task, len);
        let most = room.min(bound.unwrap_or(max_output));
        let output =
            (most > MAX_INLINE_LEN).then(|| peer.receive(key, Region::from(vec![0; most])));
        let request = RunRequest { work, arguments, input, room, key };
        let call = link.context.request(&link.endpoint, O::RUN, &request).start();
        let must_fit = bound.is_some_and(|bound| room >= bound);
        Ok(Self { call, _input, output, task, len, room, must_fit })
    }

    pub(super) async fn finish(mut self) -> Result<RemoteResult<O>> {
        let mut response = match (&mut self.call).await?.map_err(Error::from) {
            Ok(response) => response,
            Err(error) if error.kind() == ErrorKind::OutputFull && self.must_fit => {
                return Err(INVALID_ANSWER);
            }
            Err(error) => return Ok(Err(error)),
        };
        let outcome = Outcome::new(response.consumed, response.output.len)
            .with_detail(O::detail(response.report));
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
