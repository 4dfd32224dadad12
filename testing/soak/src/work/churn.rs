//! Engines, peers and nodes that are made, used and dropped, so that what they leak adds up.

use std::sync::atomic::Ordering::Relaxed;

use wd_comp::Verify;
use wd_driver_sim::Fault;

use super::{Worker, bulk, calls, client::Client, subject::Subject, transfers::Pair};
use crate::{
    check::Checked,
    world::{Machine, PATIENCE, new_shm_uri, service},
};

pub fn play(worker: &mut Worker) -> Checked {
    let world = worker.world;
    match worker.rng.u8(..4) {
        0 => {
            let machine = Machine::new(1, PATIENCE, Verify::Never)?;
            let descriptors = worker.rng.u64(..16);
            if world.may_quarantine.load(Relaxed) {
                machine.sim.device(0).inject_after(descriptors, Fault::Reset);
            }
            let subject = Subject::on_hardware(&machine.engine, &mut worker.rng)?;
            worker.compress_in_any_way(&subject)?;
            world.retire(machine)
        }
        1 => {
            let mut pair = Pair::connect(&world.network, &world.new_uri(worker.rng.bool()))?;
            pair.exchange(worker.rng.bool(), &mut worker.rng, &mut worker.tally)
        }
        // A lasting client, and a server that goes.
        2 => {
            let server = service::start(&world.network, &new_shm_uri())?;
            let endpoint = service::endpoint(&server)?;
            calls::call(worker, &endpoint, 4)?;
            bulk::bounce(worker, &endpoint)
        }
        // A lasting server, and a client that goes.
        _ => {
            let lasting = worker.client.replace_node(Client::node(world)?);
            let result = calls::play(worker).and_then(|()| bulk::play(worker));
            worker.client.replace_node(lasting);
            result
        }
    }
}
