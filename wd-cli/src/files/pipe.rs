//! Input that may pause, read so that the decoder knows when it does.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsFd,
    time::{Duration, Instant},
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    poll::{PollFd, PollFlags, PollTimeout, poll},
};

use crate::stdio::Blocking;

/// How long one read waits for its buffer to fill.
const PATIENCE: Duration = Duration::from_millis(10);
/// A pipe of this size lets the writer run on while a piece is decoded.
const PIPE_SIZE: i32 = 1 << 20;
/// Shorter streams leave their pipe as it is, since a user may have only so many large ones.
const LONG_STREAM: u64 = 1 << 20;

/// A read is short only if the input has paused, and is interrupted once before it waits. Either makes
/// the decoder write out all that it can.
pub struct Pipe {
    pub file: File,
    has_announced_pause: bool,
    /// An end or an error that came after some data.
    held_back: Option<io::Result<usize>>,
    total: u64,
}

impl Pipe {
    pub fn new(file: File) -> Self {
        Self { file, has_announced_pause: false, held_back: None, total: 0 }
    }

    fn is_ready_within(&self, time: Duration) -> bool {
        let timeout = PollTimeout::try_from(time).unwrap_or(PollTimeout::ZERO);
        poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)], timeout) != Ok(0)
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(result) = self.held_back.take() {
            return result;
        }
        if !self.has_announced_pause && !self.is_ready_within(PATIENCE) {
            self.has_announced_pause = true;
            return Err(io::ErrorKind::Interrupted.into());
        }
        self.has_announced_pause = false;
        let (mut len, start) = (Blocking(&self.file).read(buffer)?, Instant::now());
        while (1..buffer.len()).contains(&len)
            && self.is_ready_within(PATIENCE.saturating_sub(start.elapsed()))
        {
            match Blocking(&self.file).read(&mut buffer[len..]) {
                Ok(more @ 1..) => len += more,
                other => {
                    self.held_back = Some(other);
                    break;
                }
            }
        }
        if self.total < LONG_STREAM && self.total + len as u64 >= LONG_STREAM {
            // It may be no pipe, or the user may have no more such. Then it is only a little slower.
            let _ = fcntl(&self.file, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE));
        }
        self.total += len as u64;
        Ok(len)
    }
}
