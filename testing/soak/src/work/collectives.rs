//! Collective calls with payloads, on a group whose members restart.

use std::time::Duration;

use wd_rpc::{ErrorKind, Region, Tree};

use super::{Worker, transfers::is_injected};
use crate::{
    check::{Checked, require, same},
    data::{pick, piece},
    world::{MEMBERS, service::GATHER},
};

/// A call that a fault loses takes this long. A busy machine may too, so timeouts are excused.
const TIMEOUT: Duration = Duration::from_secs(1);

pub const TREES: [Tree; 3] = [Tree::Flat, Tree::Kary(2), Tree::Knomial(2)];

pub fn play(worker: &mut Worker) -> Checked {
    let tree = pick(&mut worker.rng, &TREES);
    gather(worker, tree)
}

pub fn gather(worker: &mut Worker, tree: Tree) -> Checked {
    let Worker { world, rng, client, tally, .. } = worker;
    let request = client.context.collective(&world.group, GATHER, &()).tree(tree).timeout(TIMEOUT);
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
        tally.pass(bytes.len());
    }
    for (&rank, error) in &outcome.failed {
        let endpoint = world.group.endpoint(rank).ok_or("a rank has left the group")?;
        let is_late = error.kind() == ErrorKind::TimedOut;
        let is_break = client.is_break(world, &endpoint, error);
        tally.excuse(error, is_late || is_break || is_injected(error))?;
    }
    Ok(())
}
