//! Threads use one engine in every way at once, while its simulated devices fail in every way.
//!
//! `WD_SIMULATION_SECONDS` sets the duration, and `WD_SIMULATION_SEED` the first round's seed. A
//! seed fixes a round's machine and each thread's choices, but not how the threads interleave.

mod clients;
#[allow(dead_code)]
#[path = "../comp/data.rs"]
mod data;
mod ledger;
mod world;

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

use crate::{ledger::Tally, world::World};

const CLIENTS: usize = 4;
const SCENES_PER_CLIENT: usize = 6;
const LEAST_ROUNDS: u64 = 10;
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
    let (start, mut rounds, mut tally) = (Instant::now(), 0, Tally::new());
    while rounds < LEAST_ROUNDS || start.elapsed() < duration {
        let (seed, (sender, receiver)) = (first.wrapping_add(rounds), mpsc::channel());
        thread::spawn(move || sender.send(round(seed)));
        match receiver.recv_timeout(WATCHDOG) {
            Ok(seen) => seen.into_iter().for_each(|(what, n)| *tally.entry(what).or_default() += n),
            Err(RecvTimeoutError::Disconnected) => panic!("failed with WD_SIMULATION_SEED={seed}"),
            Err(RecvTimeoutError::Timeout) => {
                // Past the test harness, which would keep it.
                _ = writeln!(io::stderr(), "hung with WD_SIMULATION_SEED={seed}");
                process::abort();
            }
        }
        rounds += 1;
    }
    println!("{rounds} rounds from seed {first}: {tally:#?}");
    for what in ["ran on hisi_zip", "ran on cpu", "resets"] {
        assert!(tally.get(what).is_some_and(|&count| count > 0), "no round had: {what}");
    }
}

fn round(seed: u64) -> Tally {
    let mut rng = Rng::with_seed(seed);
    let (world, engine) = World::new(&mut rng);
    let (world, is_over) = (&world, &AtomicBool::new(false));
    let clients: Vec<_> = (0..CLIENTS).map(|_| (rng.fork(), engine.clone())).collect();
    // Half the time the clients alone hold the engine, so that it goes with requests in flight.
    let mut engine = Some(engine);
    let mut disturbances_with_engine = if rng.bool() { usize::MAX } else { rng.usize(..20) };
    thread::scope(|scope| {
        let clients = clients.into_iter().map(|(mut rng, engine)| {
            scope.spawn(move || {
                for engine in vec![engine; SCENES_PER_CLIENT] {
                    clients::play(world, engine, &mut rng);
                }
            })
        });
        let clients: Vec<_> = clients.collect();
        let saboteur = scope.spawn(|| {
            while !is_over.load(Relaxed) {
                world.disturb(engine.as_ref(), &mut rng);
                disturbances_with_engine = disturbances_with_engine.saturating_sub(1);
                engine.take_if(|_| disturbances_with_engine == 0);
                thread::sleep(Duration::from_micros(rng.u64(..6000)));
            }
        });
        let failures = clients.into_iter().filter_map(|client| client.join().err()).count();
        is_over.store(true, Relaxed);
        saboteur.join().unwrap();
        assert_eq!(failures, 0, "clients failed");
    });
    if let Some(engine) = engine {
        let resets = engine.stats().contexts.iter().map(|context| context.totals.resets).sum();
        world.ledger.count("resets", resets);
    }
    world.audit()
}
