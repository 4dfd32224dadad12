//! What was asked for, and the judge of what came back.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use fastrand::Rng;
use wd_comp::{
    Buffer, Codec, Completion, Custody, Engine, Error, ErrorKind, Format, Request, drivers::Cpu,
};

use crate::{data::mixed, world::pick};

/// What returned buffers are filled with, to show a later write.
const SEAL: u8 = 0x5a;

pub static TEXT: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..80).flat_map(|seed| mixed(seed, 16 << 10)).collect());

pub type Tally = BTreeMap<String, u64>;

/// A codec that shares nothing with the engine under test.
pub fn reference(format: Format) -> Codec {
    static ENGINE: LazyLock<Engine> =
        LazyLock::new(|| Engine::builder().builtin_drivers(false).driver(Cpu).build().unwrap());
    Codec::builder(format).engine(&ENGINE).build().unwrap()
}

/// One request, and what its terms allow.
pub struct Order {
    format: Format,
    plain: &'static [u8],
    /// The input, if it is to be decompressed.
    packed: Option<Vec<u8>>,
    may_use_cpu: bool,
    pub has_deadline: bool,
    pub may_be_cancelled: bool,
    pub predecessor: Option<u64>,
    ending: Option<Result<(), ErrorKind>>,
}

#[derive(Default)]
pub struct Ledger(Mutex<Book>);

#[derive(Default)]
struct Book {
    orders: Vec<Order>,
    sealed: Vec<Buffer>,
    /// Callbacks run on threads that survive a panic, so they note what is wrong here.
    wrongs: Vec<String>,
    tally: Tally,
}

impl Ledger {
    fn book(&self) -> MutexGuard<'_, Book> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count(&self, what: &str, count: u64) {
        *self.book().tally.entry(what.into()).or_default() += count;
    }

    /// Makes a request, whose tag names its order. Returns whether it compresses too.
    pub fn order(&self, codec: &Codec, may_use_cpu: bool, rng: &mut Rng) -> (Request, bool) {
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
        let (compresses, mut book) = (packed.is_none(), self.book());
        book.orders.push(Order {
            format,
            plain,
            packed,
            may_use_cpu,
            has_deadline: false,
            may_be_cancelled: false,
            predecessor: None,
            ending: None,
        });
        (request.tag(book.orders.len() as u64 - 1), compresses)
    }

    pub fn amend(&self, tag: u64, change: impl FnOnce(&mut Order)) {
        change(&mut self.book().orders[tag as usize]);
    }

    pub fn ending(&self, tag: u64) -> Option<Result<(), ErrorKind>> {
        self.book().orders[tag as usize].ending
    }

    pub fn receive(&self, done: Completion) {
        self.count(&format!("ran on {}", done.driver), 1);
        self.count(&format!("custody {:?}", done.custody), 1);
        let src = (done.custody != Custody::Withheld).then_some(done.src);
        self.settle(done.tag, done.result.map(drop), src, done.dst);
    }

    /// Judges a request's end. `src` is missing if it was withheld.
    pub fn settle(&self, tag: u64, result: Result<(), Error>, src: Option<Buffer>, dst: Buffer) {
        let book = &mut *self.book();
        if let Err(wrong) = book.judge(tag as usize, &result, src.as_deref(), &dst) {
            book.wrongs.push(format!("request {tag} {wrong}: {result:?}"));
        }
        let ending = result.map_err(|error| error.kind());
        book.orders[tag as usize].ending = Some(ending);
        *book.tally.entry(format!("{ending:?}")).or_default() += 1;
        for mut buffer in src.into_iter().chain([dst]) {
            buffer.room_mut().fill(SEAL);
            book.sealed.push(buffer);
        }
    }

    pub fn audit(&self) -> Tally {
        let book = &mut *self.book();
        assert_eq!(book.wrongs, [""; 0]);
        for buffer in &mut book.sealed {
            let room = buffer.room_mut();
            assert!(*room == vec![SEAL; room.len()], "a buffer was written after its return");
        }
        book.tally.clone()
    }
}

impl Book {
    fn judge(
        &self,
        tag: usize,
        result: &Result<(), Error>,
        src: Option<&[u8]>,
        dst: &[u8],
    ) -> Result<(), &'static str> {
        let require = |holds: bool, wrong| if holds { Ok(()) } else { Err(wrong) };
        let order = &self.orders[tag];
        require(order.ending.is_none(), "completed twice")?;
        let input = order.packed.as_deref().unwrap_or(order.plain);
        require(src.is_none_or(|src| src == input), "came back with other input")?;
        match result.as_ref().map_err(Error::kind) {
            Err(ErrorKind::Cancelled) => {
                return require(order.may_be_cancelled, "was not cancelled");
            }
            Err(ErrorKind::TimedOut) => return require(order.has_deadline, "had no deadline"),
            Err(ErrorKind::Unavailable) => require(!order.may_use_cpu, "could have used the CPU")?,
            Err(_) => return Err("was blamed for a device's fault"),
            Ok(()) if order.packed.is_some() => require(dst == order.plain, "has wrong output")?,
            Ok(()) => {
                let decoded = reference(order.format).decompress(dst);
                require(decoded.is_ok_and(|decoded| decoded == order.plain), "has wrong output")?;
            }
        }
        require(src.is_some(), "had its buffers withheld")?;
        let is_done = |tag: u64| self.orders[tag as usize].ending.is_some();
        require(order.predecessor.is_none_or(is_done), "overtook its predecessor")
    }
}
