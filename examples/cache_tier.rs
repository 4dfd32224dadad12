//! A cache tier for an LLM server: blocks move between the server's own memory and a store's pages.
//!
//! The store is a second process. It is killed halfway, and the server carries on and fills it again.

use std::{
    collections::HashMap,
    env,
    io::{self, Read},
    mem,
    ops::Range,
    process::{self, Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use wd_rpc::{
    BulkHandle, Caller, Context, Destination, Endpoint, Error, ErrorKind, Node, PagePool, Priority,
    Procedure, Region, Result, Source,
};

const BLOCK: usize = 64 << 10;
const PAGES: usize = 48;

/// Each block's key, and its slot in the caller's memory.
type Blocks = Vec<(u64, u32)>;

const SAVE: Procedure<(Blocks, BulkHandle), ()> = Procedure::new(2, 1, 0);
/// The reply says whether all the blocks were there. If not, none was sent.
const LOAD: Procedure<(Vec<u64>, BulkHandle), bool> = Procedure::new(2, 1, 1);

fn bytes_of(slot: usize) -> Range<usize> {
    slot * BLOCK..(slot + 1) * BLOCK
}

struct Store {
    pool: PagePool,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    page_of: HashMap<u64, usize>,
    next_victim: usize,
}

impl Store {
    /// Takes the oldest page that no transfer is using.
    fn evict(&self) -> Result<(usize, Region)> {
        let mut index = self.index.lock().unwrap();
        let mut oldest_first = (0..PAGES).map(|step| (index.next_victim + step) % PAGES);
        let (page, region) = oldest_first
            .find_map(|page| Some((page, self.pool.take(page..page + 1).ok()?)))
            .ok_or(Error::new(ErrorKind::Limit, "every page is in use"))?;
        index.next_victim = page + 1;
        index.page_of.retain(|_, &mut other| other != page);
        Ok((page, region))
    }

    fn save(&self, caller: &Caller, blocks: &Blocks, from: BulkHandle) -> Result<()> {
        let (pages, regions): (Vec<_>, Vec<_>) =
            blocks.iter().map(|_| self.evict()).collect::<Result<_>>()?;
        let ranges = blocks.iter().map(|&(_, slot)| bytes_of(slot as usize));
        let finished = caller
            .get_ranges(from, ranges.map(|it| it.start as u64..it.end as u64), regions)?
            .wait();
        finished.result?;
        // The pages are entered and given back in one step, so that nobody evicts or reads them between.
        let mut index = self.index.lock().unwrap();
        index.page_of.extend(blocks.iter().map(|&(key, _)| key).zip(pages));
        drop(finished.regions);
        Ok(())
    }

    fn load(&self, caller: &Caller, keys: &[u64], to: BulkHandle) -> Result<bool> {
        let index = self.index.lock().unwrap();
        let pages: Option<Vec<_>> =
            keys.iter().map(|key| index.page_of.get(key).copied()).collect();
        let Some(pages) = pages else { return Ok(false) };
        let source = self.pool.source(pages.into_iter().map(bytes_of))?;
        drop(index);
        // A request is waiting for these, so they go before any saves.
        caller.put(to, source.checksums(true).priority(Priority::High))?.wait().result.map(|_| true)
    }
}

/// Serves until its input ends.
fn run_store(uri: &str) -> Result<()> {
    let pool = PagePool::new(Region::new(PAGES * BLOCK)?, BLOCK)?;
    let (node, store) =
        (Node::builder().listen(uri).build()?, Arc::new(Store { pool, index: Mutex::default() }));
    let saver = store.clone();
    node.register(SAVE, move |(blocks, from), reply| {
        let store = saver.clone();
        thread::spawn(move || {
            let result = store.save(reply.caller(), &blocks, from);
            reply.finish(result);
        });
    })?;
    node.register(LOAD, move |(keys, to), reply| {
        let store = store.clone();
        thread::spawn(move || {
            let result = store.load(reply.caller(), &keys, to);
            reply.finish(result);
        });
    })?;
    node.context(0).run_in_background()?;
    println!();
    let _ = io::stdin().read(&mut [0]);
    Ok(())
}

fn start_store(uri: &str) -> io::Result<Child> {
    let mut store = Command::new(env::current_exe()?)
        .arg(uri)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    store.stdout.as_mut().expect("it is piped").read_exact(&mut [0])?;
    Ok(store)
}

struct Server {
    context: Context,
    store: Endpoint,
    /// Memory of the program's own, such as a pinned host buffer.
    memory: Arc<Region>,
}

impl Server {
    /// Puts each block in its slot, and says where they came from.
    fn prepare(&mut self, blocks: &Blocks) -> &'static str {
        if self.load(blocks).unwrap_or(false) {
            return "loaded";
        }
        for &(key, slot) in blocks {
            self.memory_mut()[bytes_of(slot as usize)].fill(key as u8);
        }
        if self.save(blocks).is_ok() { "computed and saved" } else { "computed, with no store" }
    }

    fn load(&mut self, blocks: &Blocks) -> Result<bool> {
        let memory = mem::replace(self.memory_mut(), Vec::new().into());
        let slots =
            Destination::scattered(memory, blocks.iter().map(|&(_, slot)| bytes_of(slot as usize)));
        let (result, mut regions) = match self.context.bulk_destination(&self.store, slots) {
            Ok((to, transfer)) => {
                let result = self.context.call(
                    &self.store,
                    LOAD,
                    &(blocks.iter().map(|block| block.0).collect(), to),
                );
                // After a hit it is complete, and this does nothing.
                transfer.cancel();
                (result, transfer.wait().regions)
            }
            Err(refused) => (Err(refused.error), refused.regions),
        };
        *self.memory_mut() = regions.pop().expect("shared memory always gives a region back");
        result
    }

    fn save(&self, blocks: &Blocks) -> Result<()> {
        let source =
            Source::from(self.memory.clone()).checksums(true).priority(Priority::Background);
        let (from, exposure) = self.context.bulk_source(&self.store, source)?;
        let result = self.context.call(&self.store, SAVE, &(blocks.clone(), from));
        exposure.withdraw();
        result
    }

    fn memory_mut(&mut self) -> &mut Region {
        Arc::get_mut(&mut self.memory).expect("it is ours alone")
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if let Some(uri) = env::args().nth(1) {
        return Ok(run_store(&uri)?);
    }
    let uri = format!("shm://cache-tier-{}", process::id());
    let memory = Arc::new(Region::from_owner(vec![0; 64 * BLOCK].into_boxed_slice()));
    let mut server = Server {
        context: Node::builder().build()?.context(0),
        store: Endpoint::new(&uri)?,
        memory,
    };
    let mut turn = 0;
    let mut answer = |prompt: u64, expected: &str| {
        turn += 1;
        let blocks = Blocks::from_iter(
            (0..20).map(|index| (20 * prompt + index, (turn + 3 * index as u32) % 64)),
        );
        let origin = server.prepare(&blocks);
        println!("prompt {prompt}: {origin}");
        let is_right = |&(key, slot): &(u64, u32)| {
            server.memory[bytes_of(slot as usize)] == [key as u8; BLOCK]
        };
        assert!(origin == expected && blocks.iter().all(is_right));
    };

    let mut store = start_store(&uri)?;
    answer(1, "computed and saved");
    answer(1, "loaded");
    answer(2, "computed and saved");
    answer(3, "computed and saved");
    // The third has evicted a part of the first.
    answer(1, "computed and saved");
    store.kill()?;
    store.wait()?;
    answer(3, "computed, with no store");
    let mut store = start_store(&uri)?;
    answer(3, "computed and saved");
    answer(3, "loaded");
    store.wait()?;
    Ok(())
}
