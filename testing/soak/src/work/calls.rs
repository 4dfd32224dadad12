//! Calls, several at a time, some cancelled, dropped or given too little time.

use std::time::Duration;

use wd_rpc::{Endpoint, ErrorKind};

use super::{Worker, client::Mark};
use crate::{
    check::{Checked, same},
    data::piece,
    world::PATIENCE,
};

pub fn play(worker: &mut Worker) -> Checked {
    let endpoints = &worker.world.endpoints;
    let endpoint = &endpoints[worker.rng.usize(..endpoints.len())];
    let count = worker.rng.usize(1..48);
    call(worker, endpoint, count)
}

pub fn call(worker: &mut Worker, endpoint: &Endpoint, count: usize) -> Checked {
    let Worker { world, rng, client, tally, .. } = worker;
    let mark = Mark::now(world);
    let mut calls = Vec::from_iter((0..count).map(|_| {
        let (bytes, is_hasty) = (piece(rng, &[9, 9, 600, 4096, 80 << 10]), rng.u8(..16) == 0);
        let timeout = if is_hasty { Duration::from_micros(rng.u64(..3000)) } else { PATIENCE };
        (client.echo(endpoint, bytes).timeout(timeout).start(), bytes, is_hasty)
    }));
    rng.shuffle(&mut calls);
    for (call, bytes, is_hasty) in calls {
        if rng.u8(..32) == 0 {
            tally.note("dropped", 1);
            continue;
        }
        let is_cancelled = rng.u8(..32) == 0 && call.cancel();
        match client.wait(call, endpoint, mark)? {
            None => tally.note("lost by a fault", 1),
            Some(Ok(echoed)) => {
                same(&echoed, bytes)?;
                tally.pass(bytes.len());
                client.found_sound(endpoint, mark);
            }
            Some(Err(error)) => {
                let is_explained = match error.kind() {
                    ErrorKind::Cancelled => is_cancelled,
                    ErrorKind::TimedOut => is_hasty,
                    _ => client.is_break(world, endpoint, &error),
                };
                tally.excuse(&error, is_explained)?;
            }
        }
    }
    Ok(())
}
