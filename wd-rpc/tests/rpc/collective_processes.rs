use std::process::Command;

use crate::{
    cluster::{Cluster, serve_if_member},
    rig::new_uri,
};

#[test]
fn a_killed_relay_cuts_off_nobody() {
    serve_if_member();
    let mut cluster = Cluster::new(8, |_, program| (new_uri(), Command::new(program)));
    cluster.call(60, None, &[]);
    cluster.call(60, Some(0), &[0]);
    cluster.call(60, None, &[0]);
}
