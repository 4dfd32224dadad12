//! What choosing a context costs, with few contexts and with many.

use std::{
    fs,
    hint::black_box,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use wd_comp::{
    Mode, Policy,
    policy::{Adaptive, Candidates, NumaAffine, Placement, Throughput},
};
use wd_core::Topology;

use super::{report::Choice, rig};
use crate::problem::{Problem, Result};

const NODES: u32 = 8;
const MANY_PER_NODE: usize = 32;
/// One choice is too quick for the clock, so each is repeated.
const REPEATS: u64 = 64;

struct Timed<P> {
    policy: P,
    times: Arc<ChoiceTimes>,
}

#[derive(Default)]
struct ChoiceTimes {
    nanos: AtomicU64,
    choices: AtomicU64,
}

impl<P: Policy> Policy for Timed<P> {
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize {
        let start = Instant::now();
        let choices =
            (0..REPEATS).map(|_| self.policy.choose(black_box(request), black_box(candidates)));
        let chosen = choices.fold(0, |_, chosen| black_box(chosen));
        self.times.nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        self.times.choices.fetch_add(REPEATS, Relaxed);
        chosen
    }
}

pub fn measure(time: Duration) -> Result<Vec<Choice>> {
    let topology = eight_nodes()?;
    Ok(vec![
        compare("adaptive", Adaptive::default, &topology, time)?,
        compare("throughput", || Throughput, &topology, time)?,
        compare("numa affine", || NumaAffine, &topology, time)?,
    ])
}

fn compare<P: Policy>(
    name: &'static str,
    policy: impl Fn() -> P,
    topology: &Topology,
    time: Duration,
) -> Result<Choice> {
    let nanos = |per_node| -> Result<f64> {
        let times = Arc::new(ChoiceTimes::default());
        let builder = rig::engine((0..NODES).map(|node| rig::model(0).node(node)))?;
        let builder = (0..NODES).fold(builder, |builder, node| {
            builder.contexts_on(node, Mode::Async, "compress", per_node)
        });
        let timed = Timed { policy: policy(), times: times.clone() };
        let engine = builder.topology(topology.clone()).policy(timed).build()?;
        rig::saturate(&rig::on_hardware(&engine).build()?, &[0; 4096], |elapsed| elapsed < time)?;
        Ok(times.nanos.load(Relaxed) as f64 / times.choices.load(Relaxed) as f64)
    };
    let (ns_with_8, ns_with_256) = (nanos(1)?, nanos(MANY_PER_NODE)?);
    Ok(Choice { policy: name, ns_with_8, ns_with_256, ratio: ns_with_256 / ns_with_8 })
}

/// Nodes in a row, with every CPU on the first.
fn eight_nodes() -> Result<Topology> {
    let write = || -> io::Result<tempfile::TempDir> {
        let root = tempfile::tempdir()?;
        let nodes = root.path().join("devices/system/node");
        for node in 0..NODES {
            let folder = nodes.join(format!("node{node}"));
            let row: Vec<_> =
                (0..NODES).map(|other| (10 + 2 * node.abs_diff(other)).to_string()).collect();
            fs::create_dir_all(&folder)?;
            fs::write(folder.join("distance"), row.join(" "))?;
            fs::write(folder.join("cpulist"), if node == 0 { "0-1023" } else { "" })?;
        }
        fs::write(nodes.join("online"), format!("0-{}", NODES - 1))?;
        Ok(root)
    };
    let root = write()
        .map_err(|error| Problem::Error(format!("cannot write a model topology: {error}")))?;
    Ok(Topology::from_sysfs(root.path())?)
}
