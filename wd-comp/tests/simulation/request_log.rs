//! Records each request, and checks its completion.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use fastrand::Rng;
use wd_comp::{
    Buffer, Codec, Completion, Custody, Engine, Error, ErrorKind, Format, Request, drivers::Cpu,
};

use crate::{data::mixed, testbed::pick};

/// Returned buffers are filled with this byte, to detect a later write.
const POISON: u8 = 0x5a;

pub static TEXT: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..80).flat_map(|seed| mixed(seed, 16 << 10)).collect());

pub type EventCounts = BTreeMap<String, u64>;

/// A codec that shares nothing with the engine under test.
pub fn reference(format: Format) -> Codec {
    static ENGINE: LazyLock<Engine> =
        LazyLock::new(|| Engine::builder().builtin_drivers(false).driver(Cpu).build().unwrap());
    Codec::builder(format).engine(&ENGINE).build().unwrap()
}

/// One request, and the results that its options allow.
pub struct RequestRecord {
    format: Format,
    plain: &'static [u8],
    /// The input, if it is to be decompressed.
    packed: Option<Vec<u8>>,
    may_use_cpu: bool,
    pub has_deadline: bool,
    pub may_be_cancelled: bool,
    pub predecessor: Option<u64>,
    result_kind: Option<Result<(), ErrorKind>>,
}

#[derive(Default)]
pub struct RequestLog(Mutex<LogState>);

#[derive(Default)]
struct LogState {
    records: Vec<RequestRecord>,
    poisoned: Vec<Buffer>,
    /// Callbacks run on threads that catch panics, so they record failures here.
    failures: Vec<String>,
    counts: EventCounts,
}

impl RequestLog {
    fn state(&self) -> MutexGuard<'_, LogState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count(&self, what: &str, count: u64) {
        *self.state().counts.entry(what.into()).or_default() += count;
    }

    /// Makes a request, whose tag is the index of its record. Also returns whether it compresses.
    pub fn record(&self, codec: &Codec, may_use_cpu: bool, rng: &mut Rng) -> (Request, bool) {
        let longest = pick(rng, &[2, 600, 4096, 4096, 30_000]);
        let (format, plain) =
            (codec.format(), &TEXT[rng.usize(..1 << 20)..][..rng.usize(..longest)]);
        let packed = rng.bool().then(|| reference(format).compress(plain).unwrap());
        let request = match &packed {
            Some(packed) => Request::decompress(packed.clone(), Buffer::with_capacity(plain.len())),
            None => {
                Request::compress(plain.to_vec(), Buffer::with_capacity(codec.bound(plain.len())))
            }
        };
        let (compresses, mut state) = (packed.is_none(), self.state());
        state.records.push(RequestRecord {
            format,
            plain,
            packed,
            may_use_cpu,
            has_deadline: false,
            may_be_cancelled: false,
            predecessor: None,
            result_kind: None,
        });
        (request.tag(state.records.len() as u64 - 1), compresses)
    }

    pub fn update(&self, tag: u64, change: impl FnOnce(&mut RequestRecord)) {
        change(&mut self.state().records[tag as usize]);
    }

    pub fn result_kind(&self, tag: u64) -> Option<Result<(), ErrorKind>> {
        self.state().records[tag as usize].result_kind
    }

    pub fn receive(&self, done: Completion) {
        self.count(&format!("ran on {}", done.driver), 1);
        self.count(&format!("custody {:?}", done.custody), 1);
        let src = (done.custody != Custody::Withheld).then_some(done.src);
        self.complete(done.tag, done.result.map(drop), src, done.dst);
    }

    /// Checks and records a request's result. `src` is `None` if it was withheld.
    pub fn complete(&self, tag: u64, result: Result<(), Error>, src: Option<Buffer>, dst: Buffer) {
        let state = &mut *self.state();
        if let Err(failure) = state.check_result(tag as usize, &result, src.as_deref(), &dst) {
            state.failures.push(format!("request {tag} {failure}: {result:?}"));
        }
        let result_kind = result.map_err(|error| error.kind());
        state.records[tag as usize].result_kind = Some(result_kind);
        *state.counts.entry(format!("{result_kind:?}")).or_default() += 1;
        for mut buffer in src.into_iter().chain([dst]) {
            buffer.room_mut().fill(POISON);
            state.poisoned.push(buffer);
        }
    }

    pub fn audit(&self) -> EventCounts {
        let state = &mut *self.state();
        assert_eq!(state.failures, [""; 0]);
        for buffer in &mut state.poisoned {
            let room = buffer.room_mut();
            assert!(*room == vec![POISON; room.len()], "a buffer was written after its return");
        }
        state.counts.clone()
    }
}

impl LogState {
    fn check_result(
        &self,
        tag: usize,
        result: &Result<(), Error>,
        src: Option<&[u8]>,
        dst: &[u8],
    ) -> Result<(), &'static str> {
        let require = |holds: bool, failure| if holds { Ok(()) } else { Err(failure) };
        let record = &self.records[tag];
        require(record.result_kind.is_none(), "completed twice")?;
        let input = record.packed.as_deref().unwrap_or(record.plain);
        require(src.is_none_or(|src| src == input), "came back with other input")?;
        match result.as_ref().map_err(Error::kind) {
            Err(ErrorKind::Cancelled) => {
                return require(record.may_be_cancelled, "was not cancelled");
            }
            Err(ErrorKind::TimedOut) => return require(record.has_deadline, "had no deadline"),
            Err(ErrorKind::Unavailable) => require(!record.may_use_cpu, "could have used the CPU")?,
            // IAA declines data whose matches reach too far back.
            Err(ErrorKind::Unsupported) if record.packed.is_some() && !record.may_use_cpu => {}
            Err(_) => return Err("was blamed for a device's fault"),
            Ok(()) if record.packed.is_some() => require(dst == record.plain, "has wrong output")?,
            Ok(()) => {
                let decoded = reference(record.format).decompress(dst);
                require(decoded.is_ok_and(|decoded| decoded == record.plain), "has wrong output")?;
            }
        }
        require(src.is_some(), "had its buffers withheld")?;
        let is_done = |tag: u64| self.records[tag as usize].result_kind.is_some();
        require(record.predecessor.is_none_or(is_done), "overtook its predecessor")
    }
}
