//! Engines, peers and nodes that are made, used and dropped, so that what they leak adds up.

use std::sync::atomic::Ordering::Relaxed;

use wd_comp::Verify;
use wd_driver_sim::Fault;

use super::{SoakWorker, bulk, calls, client::Client, test_codec::TestCodec, transfers::PeerPair};
use crate::{
    check::SoakResult,
    testbed::{LONG_TIMEOUT, SimMachine, new_shm_uri, service},
};

pub fn run_once(worker: &mut SoakWorker) -> SoakResult {
    let testbed = worker.testbed;
    match worker.rng.u8(..4) {
        0 => {
            let machine = SimMachine::new(1, LONG_TIMEOUT, Verify::Never)?;
            let descriptors = worker.rng.u64(..16);
            if testbed.may_quarantine.load(Relaxed) {
                machine.sim.device(0).inject_after(descriptors, Fault::Reset);
            }
            let test_codec = TestCodec::on_hardware(&machine.engine, &mut worker.rng)?;
            worker.compress_in_any_way(&test_codec)?;
            testbed.retire(machine)
        }
        1 => {
            let mut pair =
                PeerPair::connect(&testbed.network, &testbed.new_uri(worker.rng.bool()))?;
            pair.exchange(worker.rng.bool(), &mut worker.rng, &mut worker.stats)
        }
        // A long-lived client and a short-lived server.
        2 => {
            let server = service::start(&testbed.network, &new_shm_uri())?;
            let endpoint = service::endpoint(&server)?;
            calls::call(worker, &endpoint, 4)?;
            bulk::bounce(worker, &endpoint)
        }
        // A long-lived server and a short-lived client.
        _ => {
            let long_lived = worker.client.replace_node(Client::node(testbed)?);
            let result = calls::run_once(worker).and_then(|()| bulk::run_once(worker));
            worker.client.replace_node(long_lived);
            result
        }
    }
}
