//! Collective calls with payloads, on a group whose members restart.

use std::time::Duration;

use wd_rpc::{ErrorKind, Region, Tree};

use super::{SoakWorker, transfers::is_injected};
use crate::{
    check::{SoakResult, require, same},
    data::{pick, piece},
    testbed::{MEMBERS, service::GATHER},
};

/// A call that a fault drops takes this long. So may any call on a busy machine, so timeouts are
/// expected errors.
const TIMEOUT: Duration = Duration::from_secs(1);

pub const TREES: [Tree; 3] = [Tree::Flat, Tree::Kary(2), Tree::Knomial(2)];

pub fn run_once(worker: &mut SoakWorker) -> SoakResult {
    let tree = pick(&mut worker.rng, &TREES);
    gather(worker, tree)
}

pub fn gather(worker: &mut SoakWorker, tree: Tree) -> SoakResult {
    let SoakWorker { testbed, rng, client, stats, .. } = worker;
    let request =
        client.context.collective(&testbed.group, GATHER, &()).tree(tree).timeout(TIMEOUT);
    let bytes = piece(rng, &[1, 600, 4096, 70 << 10]);
    let outcome = match bytes {
        [] => request.call()?,
        _ => request.payload(Region::from(bytes.to_vec())).start().wait()?,
    };

    let mut outputs = outcome.aggregate.unwrap_or_default();
    outputs.sort_by_key(|&(rank, _)| rank);
    let counted = Vec::from_iter(outputs.iter().map(|&(rank, _)| rank));
    require(counted == outcome.answered, "the aggregate is not of those that answered, once each")?;
    let mut ranks = Vec::from_iter(counted.into_iter().chain(outcome.failed.keys().copied()));
    ranks.sort_unstable();
    require(ranks.into_iter().eq(0..MEMBERS), "a rank is missing, or both answered and failed")?;
    for (_, output) in outputs {
        same(&output, bytes)?;
        stats.pass(bytes.len());
    }
    for (&rank, error) in &outcome.failed {
        let endpoint = testbed.group.endpoint(rank).ok_or("a rank has left the group")?;
        let is_late = error.kind() == ErrorKind::TimedOut;
        let is_expected_disconnect = client.is_expected_disconnect(testbed, &endpoint, error);
        stats.expect_error(error, is_late || is_expected_disconnect || is_injected(error))?;
    }
    Ok(())
}
