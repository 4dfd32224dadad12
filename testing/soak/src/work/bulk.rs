//! Calls whose handler gets and puts bulk data.

use wd_rpc::{BulkHandle, Context, Endpoint, Exposure, Region, Result, Transfer};

use super::{
    Worker,
    client::Mark,
    transfers::{is_injected, room},
};
use crate::{
    check::{Checked, same},
    data::piece,
    world::service::{BOUNCE, BULK_CONTEXT},
};

pub fn play(worker: &mut Worker) -> Checked {
    let endpoints = &worker.world.endpoints;
    let endpoint = &endpoints[worker.rng.usize(..endpoints.len())];
    bounce(worker, endpoint)
}

pub fn bounce(worker: &mut Worker, endpoint: &Endpoint) -> Checked {
    let Worker { world, rng, client, tally, .. } = worker;
    let (endpoint, mark) = (&endpoint.with_tag(BULK_CONTEXT), Mark::now(world));
    let bytes = piece(rng, &[2, 4096, 100 << 10, 400 << 10]);
    let result = match lend(&client.context, endpoint, bytes, room(bytes.len(), rng)?) {
        Err(error) => Err(error),
        Ok(Loan { input, _exposure, put }) => {
            let call = client.context.request(endpoint, BOUNCE, &input).start();
            let Some(result) = client.wait(call, endpoint, mark)? else {
                tally.note("lost by a fault", 1);
                return Ok(());
            };
            result.map(|()| put.wait())
        }
    };
    match result {
        Ok(put) => {
            put.result.map_err(|error| format!("a put succeeded on one side only: {error}"))?;
            same(&put.regions[0], bytes)?;
            tally.pass(bytes.len());
            client.found_sound(endpoint, mark);
            Ok(())
        }
        Err(error) => {
            tally.excuse(&error, is_injected(&error) || client.is_break(world, endpoint, &error))
        }
    }
}

struct Loan {
    input: (BulkHandle, BulkHandle, usize),
    _exposure: Exposure,
    put: Transfer,
}

fn lend(context: &Context, endpoint: &Endpoint, bytes: &[u8], room: Region) -> Result<Loan> {
    let (from, _exposure) = context.bulk_source(endpoint, bytes.to_vec())?;
    let (to, mut put) = context.bulk_destination(endpoint, room)?;
    // If it failed as it was posted, the handler would wait for it in vain.
    put.poll().map(|finished| finished.result).transpose()?;
    Ok(Loan { input: (from, to, bytes.len()), _exposure, put })
}
