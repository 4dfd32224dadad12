//! The fault points.

use wd_core::fault::{self, Rule};

/// The points that drop one call.
pub const DROP_CALL: [&str; 2] = ["rpc.send", "rpc.receive"];
/// The points that fail calls as `Unreachable`.
pub const BREAK_CONNECTION: [&str; 2] = ["rpc.connect", "rpc.reply"];

/// The points that break a queue, and so quarantine memory. The fault injector fires them one at a
/// time.
pub const BREAK_QUEUE: [&str; 3] = ["sched.submit", "sched.reap", "sched.verify"];

/// The points that fire at random, each with a probability of one in the given number.
const ODDS: [(&str, u32); 14] = [
    ("sched.open", 20),
    ("os_transport.send.begin", 300),
    ("os_transport.send.first_chunk", 300),
    ("os_transport.recv.begin", 300),
    ("os_transport.urma.write", 1000),
    ("os_transport.urma.recv", 1000),
    ("os_transport.notify_callback", 1000),
    ("os_transport.task_group.alloc", 500),
    ("rpc.connect", 100),
    ("rpc.send", 5000),
    ("rpc.receive", 5000),
    ("rpc.reply", 3000),
    ("corpc.forward", 300),
    ("corpc.report", 300),
];

pub fn switch_on(seed: u32) {
    for (index, (name, odds)) in (0..).zip(ODDS) {
        fault::set(name, Rule::new().probability(1, odds).seed(seed.wrapping_add(index)));
    }
    fault::enable();
}

/// Lets a point fire at most once while `wait` runs, and returns how often it did.
pub fn fire_once(name: &str, wait: impl FnOnce()) -> u64 {
    fault::set(name, Rule::new().max_faults(1));
    wait();
    let firings = firings(&[name]);
    fault::clear(name);
    firings
}

pub fn firings(names: &[&str]) -> u64 {
    names.iter().map(|&name| fault::counts(name).firings).sum()
}

pub fn counts() -> impl Iterator<Item = (String, u64)> {
    ODDS.into_iter().map(|(name, _)| (name.into(), firings(&[name])))
}
