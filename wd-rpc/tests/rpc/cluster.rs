//! Members of a collective call as real processes. The test binary starts itself, and the last rank
//! makes the calls.

use std::{
    env,
    ffi::OsString,
    io::{self, BufRead, BufReader, Lines, Write},
    process::{self, Child, ChildStdout, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use wd_rpc::{Collective, Group, Key, Network, Node, Rank, Region, Tree};

const URI: &str = "WD_TEST_MEMBER_URI";
/// From a rank that must stall, to each rank with how often its handler has run.
const COUNT: Collective<Option<Rank>, Vec<(Rank, u32)>> =
    Collective::new(3, 1, 0, |a, b| [a, b].concat());

/// In a process that a [`Cluster`] has started, this never returns.
pub fn serve_if_member() {
    let Ok(uri) = env::var(URI) else { return };
    let key = Key::new(b"the key of a cluster in a test..").unwrap();
    let network = Network::builder().key(key).chunk_size(16 << 10).build().unwrap();
    let node = Node::builder().network(&network).listen(&uri).build().unwrap();
    let payload = Arc::new(Region::from(Vec::from_iter((0..100_000).map(|at| (at % 251) as u8))));
    let (runs, expected) = (AtomicU32::new(0), payload.clone());
    node.register_collective(COUNT, move |stalling, call| {
        assert!(call.payload() == Some(&expected[..]));
        let runs = runs.fetch_add(1, Relaxed) + 1;
        println!("\n> ran");
        if stalling == Some(call.rank()) {
            thread::sleep(call.time_left());
        }
        Ok(vec![(call.rank(), runs)])
    })
    .unwrap();
    node.context(0).run_in_background().unwrap();
    println!("\n> {}", node.uri().unwrap());

    for line in io::stdin().lines().map(Result::unwrap) {
        let (words, group) = (Vec::from_iter(line.split(' ')), Group::new("cluster").unwrap());
        (0..).zip(&words[2..]).for_each(|(rank, uri)| group.add(rank, uri).unwrap());
        let request = node.context(0).collective(&group, COUNT, &words[1].parse().ok());
        let request = request.timeout(Duration::from_secs(words[0].parse().unwrap()));
        let outcome = request.tree(Tree::Kary(2)).payload(payload.clone()).call().unwrap();
        let mut runs = outcome.aggregate.unwrap_or_default();
        runs.sort_unstable();
        eprintln!("failed: {:?}", outcome.failed);
        println!("\n> {runs:?} {:?} {:?}", outcome.failed.keys(), group.dead_ranks());
    }
    process::exit(0);
}

/// In its tree, rank `r` has the children `2r + 2` and `2r + 3`.
pub struct Cluster {
    members: Vec<Member>,
    uris: Vec<String>,
    calls: u32,
}

struct Member(Child, Lines<BufReader<ChildStdout>>);

impl Member {
    fn says(&mut self) -> String {
        let said = self.1.find_map(|line| Some(line.ok()?.strip_prefix("> ")?.to_owned()));
        said.expect("the member has ended")
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

impl Cluster {
    /// `host` gives a rank's URI, and the command that runs a program there.
    pub fn new(size: usize, host: impl Fn(usize, OsString) -> (String, Command)) -> Self {
        let test = thread::current().name().unwrap().to_owned();
        let mut members = Vec::from_iter((0..size).map(|rank| {
            let (uri, mut command) = host(rank, env::current_exe().unwrap().into());
            command.args([&test, "--exact", "--include-ignored", "--nocapture"]).env(URI, uri);
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let lines = BufReader::new(child.stdout.take().unwrap()).lines();
            Member(child, lines)
        }));
        Self { uris: members.iter_mut().map(Member::says).collect(), members, calls: 0 }
    }

    /// Calls every rank, and checks that all but the `lost` have run once more and been counted once.
    /// A `victim` is killed when they have run, while it waits for its own handler.
    #[track_caller]
    pub fn call(&mut self, seconds: u32, victim: Option<usize>, lost: &[usize]) {
        let (caller, stalling) = (self.members.len() - 1, victim.map_or(-1, |rank| rank as i64));
        let orders = self.members[caller].0.stdin.as_mut().unwrap();
        writeln!(orders, "{seconds} {stalling} {}", self.uris.join(" ")).unwrap();
        self.calls += 1;
        let live = (0..=caller).filter(|rank| !lost.contains(rank));
        if let Some(victim) = victim {
            for rank in live.clone().chain([victim]) {
                (0..if rank == caller { 1 } else { self.calls })
                    .for_each(|_| assert_eq!(self.members[rank].says(), "ran"));
            }
            self.members[victim].0.kill().unwrap();
        }
        let mut said = std::iter::repeat_with(|| self.members[caller].says());
        let outcome = said.find(|said| said != "ran").unwrap();
        let runs = Vec::from_iter(live.map(|rank| (rank, self.calls)));
        assert_eq!(outcome, format!("{runs:?} {lost:?} {lost:?}"));
    }
}
