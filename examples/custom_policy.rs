//! A policy that keeps one context for small requests and spreads the rest over the others.

use wd_comp::{
    Codec, Engine, Format, Policy, Result,
    policy::{Candidates, Placement},
};

struct ExpressLane {
    small: usize,
}

impl Policy for ExpressLane {
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize {
        if request.bytes <= self.small {
            return 0;
        }
        (1..candidates.len()).min_by_key(|&index| candidates[index].queued_bytes()).unwrap_or(0)
    }
}

fn main() -> Result<()> {
    let engine = Engine::builder().policy(ExpressLane { small: 4096 }).contexts(2).build()?;
    let lz4 = Codec::builder(Format::Lz4).engine(&engine).build()?;
    for len in [100, 4096, 1 << 20] {
        lz4.compress(&vec![7; len])?;
    }
    for context in engine.stats().contexts.iter().filter(|context| context.totals.requests > 0) {
        let (id, totals) = (context.id, context.totals);
        println!("context {id}: {} requests, {} bytes", totals.requests, totals.bytes_in);
    }
    Ok(())
}
