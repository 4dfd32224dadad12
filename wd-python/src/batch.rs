//! Compressing and decompressing whole buffers, one or many, without the GIL.

use std::{
    io::{self, Read, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use pyo3::prelude::*;
use wd_comp::{Codec, Error, ErrorKind, Format, Result};

use crate::{
    error::{OrRaise, to_exception},
    loan::{Loan, Share},
    wait::{on_thread, on_threads},
};

/// From this length a call may take seconds. It runs on another thread, so that Ctrl-C is answered.
const MIN_LONG_LEN: usize = 4 << 20;
/// The least input that is worth waking one more thread for.
const MIN_LEN_PER_THREAD: usize = 32 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Task {
    Compress { is_bgzf: bool },
    Decompress,
}

impl Task {
    pub(crate) fn run(self, py: Python<'_>, codec: &Arc<Codec>, data: &Loan) -> PyResult<Vec<u8>> {
        if data.len() < MIN_LONG_LEN {
            return py.detach(|| self.apply(codec, data.bytes(), &false.into())).or_raise();
        }
        let (codec, data) = (codec.clone(), data.share());
        on_thread(py, move |is_abandoned| self.apply(&codec, data.bytes(), is_abandoned))?
            .or_raise()
    }

    /// The results are in the order of `items`, and the error is that of the first one that fails.
    pub(crate) fn run_many(
        self,
        py: Python<'_>,
        codec: &Arc<Codec>,
        items: &[Loan],
    ) -> PyResult<Vec<Vec<u8>>> {
        let len: usize = items.iter().map(|item| item.len()).sum();
        let threads = codec.engine().threads().min(items.len()).min(len / MIN_LEN_PER_THREAD);
        let job = {
            let items: Arc<[Share]> = items.iter().map(Loan::share).collect();
            let (codec, next) = (codec.clone(), Arc::new(AtomicUsize::new(0)));
            move |is_abandoned: &AtomicBool| self.drain(&codec, &items, &next, is_abandoned)
        };
        let mut done = match threads {
            0 => py.detach(move || job(&false.into())),
            _ => on_threads(py, vec![job; threads])?.into_iter().flatten().collect(),
        };
        done.sort_unstable_by_key(|&(index, _)| index);
        let raise =
            |index, error: Error| to_exception(&error.with_subject(format!("item {index}")));
        done.into_iter()
            .map(|(index, result)| result.map_err(|error| raise(index, error)))
            .collect()
    }

    /// Takes items until none is left or one has failed.
    fn drain(
        self,
        codec: &Codec,
        items: &[Share],
        next: &AtomicUsize,
        is_abandoned: &AtomicBool,
    ) -> Vec<(usize, Result<Vec<u8>>)> {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index).filter(|_| !is_abandoned.load(Relaxed)) else {
                return done;
            };
            let result = self.apply(codec, item.bytes(), is_abandoned);
            if result.is_err() {
                next.store(items.len(), Relaxed);
            }
            done.push((index, result));
        }
    }

    fn apply(self, codec: &Codec, data: &[u8], is_abandoned: &AtomicBool) -> Result<Vec<u8>> {
        let Self::Compress { is_bgzf } = self else { return codec.decompress(data) };
        if !is_bgzf && (data.len() < MIN_LONG_LEN || codec.format() == Format::Lz4Block) {
            return codec.compress(data);
        }
        // A stream can stop early, and uses all threads in every format.
        let mut output = Output(Vec::new());
        codec
            .with_content_size(data.len() as u64)
            .compress_stream(Input { data, is_abandoned }, &mut output)
            .map_err(|error| match error.io_error().map(io::Error::kind) {
                Some(io::ErrorKind::OutOfMemory) => error.with_kind(ErrorKind::Limit),
                _ => error,
            })?;
        Ok(output.0)
    }
}

struct Input<'a> {
    data: &'a [u8],
    is_abandoned: &'a AtomicBool,
}

impl Read for Input<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        if self.is_abandoned.load(Relaxed) {
            return Err(io::Error::other("the call was interrupted"));
        }
        self.data.read(room)
    }
}

/// A vector that reports a lack of memory, where a plain one would abort the interpreter.
struct Output(Vec<u8>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_reserve(bytes.len())?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
