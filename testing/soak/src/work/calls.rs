//! Calls, several at a time, some cancelled, dropped or given too little time.

use std::time::Duration;

use wd_rpc::{Endpoint, ErrorKind};

use super::{SoakWorker, client::FaultSnapshot};
use crate::{
    check::{SoakResult, same},
    data::piece,
    testbed::LONG_TIMEOUT,
};

pub fn run_once(worker: &mut SoakWorker) -> SoakResult {
    let endpoints = &worker.testbed.endpoints;
    let endpoint = &endpoints[worker.rng.usize(..endpoints.len())];
    let count = worker.rng.usize(1..48);
    call(worker, endpoint, count)
}

pub fn call(worker: &mut SoakWorker, endpoint: &Endpoint, count: usize) -> SoakResult {
    let SoakWorker { testbed, rng, client, stats, .. } = worker;
    let snapshot = FaultSnapshot::now(testbed);
    let mut calls = Vec::from_iter((0..count).map(|_| {
        let (bytes, has_short_timeout) =
            (piece(rng, &[9, 9, 600, 4096, 80 << 10]), rng.u8(..16) == 0);
        let timeout =
            if has_short_timeout { Duration::from_micros(rng.u64(..3000)) } else { LONG_TIMEOUT };
        (client.echo(endpoint, bytes).timeout(timeout).start(), bytes, has_short_timeout)
    }));
    rng.shuffle(&mut calls);
    for (call, bytes, has_short_timeout) in calls {
        if rng.u8(..32) == 0 {
            stats.note("dropped", 1);
            continue;
        }
        let is_cancelled = rng.u8(..32) == 0 && call.cancel();
        match client.wait(call, endpoint, snapshot)? {
            None => stats.note("lost by a fault", 1),
            Some(Ok(echoed)) => {
                same(&echoed, bytes)?;
                stats.pass(bytes.len());
                client.note_connected(endpoint, snapshot);
            }
            Some(Err(error)) => {
                let is_expected = match error.kind() {
                    ErrorKind::Cancelled => is_cancelled,
                    ErrorKind::TimedOut => has_short_timeout,
                    _ => client.is_expected_disconnect(testbed, endpoint, &error),
                };
                stats.expect_error(&error, is_expected)?;
            }
        }
    }
    Ok(())
}
