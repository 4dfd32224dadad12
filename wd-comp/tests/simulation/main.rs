//! Threads use one engine in every way at once, while its simulated devices fail in every way.
//!
//! `WD_SIMULATION_SECONDS` sets the duration, and `WD_SIMULATION_SEED` the first round's seed. A
//! seed fixes a round's machine and each thread's choices, but not how the threads interleave.

mod clients;
#[allow(dead_code)]
#[path = "../comp/data.rs"]
mod data;
mod request_log;
mod testbed;

use std::{
    env,
    io::{self, Write},
    process,
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;

use crate::{request_log::EventCounts, testbed::SimTestbed};

const CLIENTS: usize = 4;
const SCENARIOS_PER_CLIENT: usize = 6;
const MIN_ROUNDS: u64 = 10;
/// A round that takes this long has hung.
const WATCHDOG: Duration = Duration::from_secs(60);

fn number_in(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{variable}: {text:?} is not a number")))
}

#[test]
fn every_request_completes_once_and_rightly() {
    let first = number_in("WD_SIMULATION_SEED").unwrap_or(1);
    let duration = Duration::from_secs(number_in("WD_SIMULATION_SECONDS").unwrap_or(3));
    let (start, mut rounds, mut counts) = (Instant::now(), 0, EventCounts::new());
    while rounds < MIN_ROUNDS || start.elapsed() < duration {
        let (seed, (sender, receiver)) = (first.wrapping_add(rounds), mpsc::channel());
        thread::spawn(move || sender.send(round(seed)));
        match receiver.recv_timeout(WATCHDOG) {
            Ok(seen) => {
                seen.into_iter().for_each(|(what, n)| *counts.entry(what).or_default() += n)
            }
            Err(RecvTimeoutError::Disconnected) => panic!("failed with WD_SIMULATION_SEED={seed}"),
            Err(RecvTimeoutError::Timeout) => {
                // Writes to stderr directly, since the test harness would capture `eprintln!`.
                _ = writeln!(io::stderr(), "hung with WD_SIMULATION_SEED={seed}");
                process::abort();
            }
        }
        rounds += 1;
    }
    println!("{rounds} rounds from seed {first}: {counts:#?}");
    for what in ["ran on hisi_zip", "ran on iaa", "ran on cpu", "resets"] {
        assert!(counts.get(what).is_some_and(|&count| count > 0), "no round had: {what}");
    }
}

fn round(seed: u64) -> EventCounts {
    let mut rng = Rng::with_seed(seed);
    let (testbed, engine) = SimTestbed::new(&mut rng);
    let (testbed, is_over) = (&testbed, &AtomicBool::new(false));
    let clients: Vec<_> = (0..CLIENTS).map(|_| (rng.fork(), engine.clone())).collect();
    // Half the time the clients alone hold the engine, so that it goes with requests in flight.
    let mut engine = Some(engine);
    let mut disturbances_with_engine = if rng.bool() { usize::MAX } else { rng.usize(..20) };
    thread::scope(|scope| {
        let clients = clients.into_iter().map(|(mut rng, engine)| {
            scope.spawn(move || {
                for engine in vec![engine; SCENARIOS_PER_CLIENT] {
                    clients::run_scenario(testbed, engine, &mut rng);
                }
            })
        });
        let clients: Vec<_> = clients.collect();
        let injector = scope.spawn(|| {
            while !is_over.load(Relaxed) {
                testbed.disturb(engine.as_ref(), &mut rng);
                disturbances_with_engine = disturbances_with_engine.saturating_sub(1);
                engine.take_if(|_| disturbances_with_engine == 0);
                thread::sleep(Duration::from_micros(rng.u64(..6000)));
            }
        });
        let failures = clients.into_iter().filter_map(|client| client.join().err()).count();
        is_over.store(true, Relaxed);
        injector.join().unwrap();
        assert_eq!(failures, 0, "clients failed");
    });
    if let Some(engine) = engine {
        let resets = engine.stats().contexts.iter().map(|context| context.totals.resets).sum();
        testbed.request_log.count("resets", resets);
    }
    testbed.audit()
}
