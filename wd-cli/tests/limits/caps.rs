//! Runs a test again in a process of its own, under caps that the programs it starts inherit.

use std::{env, process::Command, thread};

use nix::{
    sys::{
        resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit},
        time::TimeValLike,
    },
    unistd::alarm,
};

use crate::rig::MIB;

const SCALE: &str = "WD_TEST_SCALE";
/// Tells a body that ran to its end from a filter that matched no test.
const USED: &str = "used: ";
/// A hang takes no CPU time, so the clock is capped too, far above what load can explain.
const CLOCK_PER_CPU_SECOND: u32 = 20;

/// `mib` is address space, so memory counts even if it is shared or never touched.
#[derive(Clone, Copy)]
pub struct Caps {
    pub mib: usize,
    pub cpu_seconds: u32,
}

pub const SMALL: Caps = Caps { mib: 256, cpu_seconds: 10 };

#[derive(Debug)]
struct Usage {
    cpu_ms: u64,
    peak_kib: u64,
}

impl Caps {
    pub fn run(self, body: impl FnOnce()) {
        if env::var_os(SCALE).is_some() {
            return self.impose_on(body);
        }
        in_child(1);
    }

    /// Runs `body` at a scale of 1 and of 10, and holds the growth of time and memory to the job's.
    pub fn tenfold(self, body: impl FnOnce(usize)) {
        if let Ok(scale) = env::var(SCALE) {
            return self.impose_on(|| body(scale.parse().unwrap()));
        }
        let (usual, large) = (in_child(1), in_child(10));
        println!("usual size: {usual:?}; ten times: {large:?}");
        // Caches and the order of threads blur both. Quadratic growth would be a hundredfold.
        assert!(large.peak_kib <= 15 * usual.peak_kib, "memory grows faster than the job");
        assert!(large.cpu_ms <= 30 * usual.cpu_ms.max(50), "time grows faster than the job");
    }

    fn impose_on(self, body: impl FnOnce()) {
        let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        for (resource, cap) in [
            (Resource::RLIMIT_AS, (self.mib * MIB) as u64),
            (Resource::RLIMIT_CPU, self.cpu_seconds.into()),
            (Resource::RLIMIT_CORE, 0),
            (Resource::RLIMIT_NOFILE, descriptors),
        ] {
            setrlimit(resource, cap, cap).unwrap();
        }
        alarm::set(self.cpu_seconds * CLOCK_PER_CPU_SECOND);
        body();
        let both =
            [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN].map(|who| getrusage(who).unwrap());
        let cpu =
            both.iter().map(|used| (used.user_time() + used.system_time()).num_milliseconds());
        let peak = both[0].max_rss().max(both[1].max_rss());
        println!("\n{USED}{} {peak}", cpu.sum::<i64>());
    }
}

fn in_child(scale: usize) -> Usage {
    let output = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"])
        .env(SCALE, scale.to_string())
        // Each further arena of glibc's reserves 64 MiB, and a backtrace maps the whole program.
        .envs([("MALLOC_ARENA_MAX", "1"), ("RUST_BACKTRACE", "0")])
        .output()
        .unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    // A panic on another thread would not fail the child.
    assert!(output.status.success() && !stderr.contains("panicked"), "{}\n{stderr}", output.status);
    let used = stdout.lines().find_map(|line| line.strip_prefix(USED)?.split_once(' '));
    let (cpu, peak) = used.expect("the child ran no test");
    Usage { cpu_ms: cpu.parse().unwrap(), peak_kib: peak.parse().unwrap() }
}

#[test]
#[should_panic(expected = "memory allocation of")]
fn the_memory_cap_ends_a_case() {
    SMALL.run(|| drop(std::hint::black_box(vec![0_u8; SMALL.mib * MIB])));
}

#[test]
#[should_panic(expected = "SIGKILL")]
fn the_time_cap_ends_a_case() {
    Caps { cpu_seconds: 1, ..SMALL }.run(|| {
        loop {
            std::hint::spin_loop();
        }
    });
}
