//! Collective calls between hosts.

#[path = "../../../wd-rpc/tests/rpc/cluster.rs"]
mod cluster;

use self::cluster::{Cluster, serve_if_member};
use crate::namespaces::Lan;

#[test]
#[ignore = "needs user namespaces, iproute2 and libfabric"]
fn sixteen_ranks_survive_a_kill_and_a_partition_in_namespaces() {
    serve_if_member();
    let lan = Lan::new(16);
    let mut cluster = Cluster::new(16, |rank, program| {
        let mut command = lan.hosts[rank].enter();
        command.arg(program);
        (format!("tcp://{}:7000", Lan::address(rank)), command)
    });
    cluster.call(60, None, &[]);
    cluster.call(60, Some(2), &[2]);
    // A relay, and the relay below it.
    lan.cut(1);
    lan.cut(4);
    cluster.call(20, None, &[1, 2, 4]);
}
