//! Calls whose handler gets and puts bulk data.

use wd_rpc::{BulkHandle, Context, Endpoint, Exposure, Region, Result, Transfer};

use super::{
    SoakWorker,
    client::FaultSnapshot,
    transfers::{is_injected, room},
};
use crate::{
    check::{SoakResult, same},
    data::piece,
    testbed::service::{BOUNCE, BULK_CONTEXT},
};

pub fn run_once(worker: &mut SoakWorker) -> SoakResult {
    let endpoints = &worker.testbed.endpoints;
    let endpoint = &endpoints[worker.rng.usize(..endpoints.len())];
    bounce(worker, endpoint)
}

pub fn bounce(worker: &mut SoakWorker, endpoint: &Endpoint) -> SoakResult {
    let SoakWorker { testbed, rng, client, stats, .. } = worker;
    let (endpoint, snapshot) = (&endpoint.with_tag(BULK_CONTEXT), FaultSnapshot::now(testbed));
    let bytes = piece(rng, &[2, 4096, 100 << 10, 400 << 10]);
    let result = match register_buffers(&client.context, endpoint, bytes, room(bytes.len(), rng)?) {
        Err(error) => Err(error),
        Ok(BulkBuffers { input, _exposure, put }) => {
            let call = client.context.request(endpoint, BOUNCE, &input).start();
            let Some(result) = client.wait(call, endpoint, snapshot)? else {
                stats.note("lost by a fault", 1);
                return Ok(());
            };
            result.map(|()| put.wait())
        }
    };
    match result {
        Ok(put) => {
            put.result.map_err(|error| format!("a put succeeded on one side only: {error}"))?;
            same(&put.regions[0], bytes)?;
            stats.pass(bytes.len());
            client.note_connected(endpoint, snapshot);
            Ok(())
        }
        Err(error) => stats.expect_error(
            &error,
            is_injected(&error) || client.is_expected_disconnect(testbed, endpoint, &error),
        ),
    }
}

struct BulkBuffers {
    input: (BulkHandle, BulkHandle, usize),
    _exposure: Exposure,
    put: Transfer,
}

fn register_buffers(
    context: &Context,
    endpoint: &Endpoint,
    bytes: &[u8],
    room: Region,
) -> Result<BulkBuffers> {
    let (from, _exposure) = context.bulk_source(endpoint, bytes.to_vec())?;
    let (to, mut put) = context.bulk_destination(endpoint, room)?;
    // If the receive failed as it was posted, stop here: the handler would wait for it until its
    // timeout.
    put.poll().map(|finished| finished.result).transpose()?;
    Ok(BulkBuffers { input: (from, to, bytes.len()), _exposure, put })
}
