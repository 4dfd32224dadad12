//! What every node serves.

use std::collections::HashMap;

use serde_bytes::ByteBuf;
use wd_copy::Network;
use wd_core::wait::lock::Mutex;
use wd_rpc::{
    BulkHandle, Collective, Endpoint, Error, ErrorKind, Node, Procedure, Rank, Region, Reply,
    Result, Source,
};

use super::LONG_TIMEOUT;
use crate::check::SoakResult;

/// Takes a number that no other call has, and bytes. It gives the bytes back.
pub const ECHO: Procedure<(u64, ByteBuf), ByteBuf> = Procedure::new(1, 1, 0);
/// Gets so many bytes from the first handle, and puts them to the second.
pub const BOUNCE: Procedure<(BulkHandle, BulkHandle, usize), ()> = Procedure::new(1, 1, 1);
/// Gives each member's rank, and the payload as it got it.
pub const GATHER: Collective<(), Vec<(Rank, ByteBuf)>> =
    Collective::new(1, 1, 2, |a, b| a.into_iter().chain(b).collect());
/// The context for `BOUNCE`, whose handler blocks.
pub const BULK_CONTEXT: u8 = 1;
/// A call's number is its caller's, times this, plus a count.
pub const NUMBERS_PER_CALLER: u64 = 1 << 40;

pub fn start(network: &Network, uri: &str) -> SoakResult<Node> {
    let node = Node::builder().network(network).contexts(2).listen(uri).build()?;
    let latest = Mutex::new(HashMap::new());
    node.register(ECHO, move |(number, bytes), reply| {
        let previous = latest.lock().insert(number / NUMBERS_PER_CALLER, number);
        match previous == Some(number) {
            true => reply.fail(Error::new(ErrorKind::Callback, "the handler ran twice")),
            false => reply.send(&bytes),
        }
    })?;
    node.register(BOUNCE, |input, reply| {
        let result = bounce(input, &reply);
        reply.finish(result);
    })?;
    node.register_collective(GATHER, |(), call| {
        Ok(vec![(call.rank(), ByteBuf::from(call.payload().unwrap_or_default()))])
    })?;
    node.context(0).run_in_background()?;
    node.context(BULK_CONTEXT).run_in_background()?;
    Ok(node)
}

pub fn endpoint(node: &Node) -> SoakResult<Endpoint> {
    Ok(Endpoint::new(&node.uri().ok_or("the node does not listen")?.to_string())?)
}

fn bounce((from, to, len): (BulkHandle, BulkHandle, usize), reply: &Reply<()>) -> Result<()> {
    let mut got = reply.caller().get(from, .., Region::from(vec![0; len]))?.wait();
    got.result?;
    let source = Source::from(got.regions.remove(0)).timeout(LONG_TIMEOUT);
    reply.caller().put(to, source)?.wait().result.map(drop)
}
