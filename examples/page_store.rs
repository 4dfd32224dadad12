//! Keeps 4 KiB pages compressed in memory, as zram does, for many threads at once.
//!
//! A page that does not shrink by a quarter is not worth decoding, so its room is capped at that.

use std::{
    array,
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::RwLock,
    thread,
};

use wd_comp::{Codec, ErrorKind, Format, Result};

const PAGE: usize = 4096;
const CAP: usize = PAGE * 3 / 4;
const THREADS: u64 = 8;
const PAGES_PER_THREAD: u64 = 64;

type Page = [u8; PAGE];

enum Stored {
    Packed(Box<[u8]>),
    Raw(Box<Page>),
}

struct PageStore {
    codec: Codec,
    pages: RwLock<HashMap<u64, Stored>>,
}

impl PageStore {
    fn put(&self, number: u64, page: &Page) -> Result<()> {
        let mut room = [0; CAP];
        let stored = match self.codec.compress_into(page, &mut room) {
            Ok(len) => Stored::Packed(room[..len].into()),
            Err(error) if error.kind() == ErrorKind::OutputFull => Stored::Raw(Box::new(*page)),
            Err(error) => return Err(error),
        };
        self.pages.write().unwrap().insert(number, stored);
        Ok(())
    }

    fn get(&self, number: u64) -> Result<Option<Page>> {
        match self.pages.read().unwrap().get(&number) {
            Some(Stored::Packed(packed)) => {
                let mut page = [0; PAGE];
                self.codec.decompress_into(packed, &mut page)?;
                Ok(Some(page))
            }
            Some(Stored::Raw(page)) => Ok(Some(**page)),
            None => Ok(None),
        }
    }
}

/// Text, but for every fourth page, which is noise.
fn sample_page(number: u64) -> Page {
    if number.is_multiple_of(4) {
        let noise = BuildHasherDefault::<DefaultHasher>::new();
        return array::from_fn(|at| noise.hash_one((number, at)) as u8);
    }
    let line = format!("page {number}, ").into_bytes();
    array::from_fn(|at| line[at % line.len()])
}

fn main() -> Result<()> {
    // A raw block has no header and no checksum, so it suits pages that never leave memory.
    let store = &PageStore { codec: Codec::new(Format::Lz4Block)?, pages: RwLock::default() };

    thread::scope(|scope| {
        let fill = move |first| {
            (first..first + PAGES_PER_THREAD).try_for_each(|n| store.put(n, &sample_page(n)))
        };
        let writers: Vec<_> =
            (0..THREADS).map(|n| scope.spawn(move || fill(n * PAGES_PER_THREAD))).collect();
        writers.into_iter().try_for_each(|writer| writer.join().unwrap())
    })?;

    for number in 0..THREADS * PAGES_PER_THREAD {
        assert_eq!(store.get(number)?, Some(sample_page(number)));
    }
    let pages = store.pages.read().unwrap();
    let raw = pages.values().filter(|page| matches!(page, Stored::Raw(_))).count();
    println!("{} pages read back; {raw} of them were stored raw", pages.len());
    Ok(())
}
