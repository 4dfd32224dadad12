//! The rounds. Engines, servers and connections outlive them; only the calling threads are new.

use std::{
    panic,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use parking_lot::Mutex;
use wd_core::fault;

use crate::{
    Options,
    check::{Checked, require},
    report,
    sample::Sample,
    verdict::Record,
    watchdog::Watchdog,
    work::{KINDS, Worker},
    world::{Saboteur, World, points},
};

/// The threads of collectives and of closed tcp links linger for 2 s.
const SETTLING: Duration = Duration::from_millis(2300);

/// A static, since a panic on one of wd's own threads counts too.
static WRONGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Runs until the time is over, or to the end of the first round in which something is wrong.
pub fn soak(options: &Options, watchdog: &Watchdog) -> Checked<Record> {
    let is_wanted = |name| options.only.is_empty() || options.only.iter().any(|it| it == name);
    let kinds = Vec::from_iter(KINDS.into_iter().filter(|kind| is_wanted(kind.name)));
    let threads = usize::from(options.threads);
    require(threads >= kinds.len(), "--threads must give each kind of work a thread")?;
    record_panics();

    let mut rng = Rng::with_seed(options.seed);
    let world = watchdog.watch("the start", || World::new(options.tcp))?;
    let mut saboteur = Saboteur::new(&world, rng.fork());
    let worker = |index| Worker::new(&world, kinds[index % kinds.len()], rng.fork());
    let mut workers = (0..threads).map(worker).collect::<Checked<Vec<_>>>()?;
    points::switch_on(rng.u32(..));

    let duration = Duration::from_secs(options.seconds.into());
    let rounds = (options.seconds / 20).clamp(3, 30);
    println!("{threads} threads, {rounds} rounds in {duration:?}, seed {}\n", options.seed);
    report::heading();
    let (start, mut record) = (Instant::now(), Record::default());
    record.is_partial = kinds.len() < KINDS.len();
    for _ in 0..rounds {
        let requests_before = world.device_requests();
        play_round(&mut workers, &mut saboteur, Instant::now() + duration / rounds, watchdog);
        thread::sleep(SETTLING);
        let sample = Sample {
            at: start.elapsed(),
            quarantined: world.quarantined(),
            device_requests: world.device_requests() - requests_before,
            ..Sample::of_process()?
        };
        report::sample(&sample);
        record.samples.push(sample);
        WRONGS.lock().extend(world.violations());
        if !WRONGS.lock().is_empty() {
            break;
        }
    }

    for worker in &workers {
        record.work.entry(worker.kind.name).or_default().add(&worker.tally);
    }
    record.faults = saboteur.into_counts();
    record.faults.extend(points::counts());
    watchdog.watch("dropping the clients", || drop(workers));
    watchdog.watch("dropping the engines and servers", || drop(world));
    record.wrongs = WRONGS.lock().clone();
    Ok(record)
}

fn record_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        WRONGS.lock().push(panic.to_string());
        print(panic);
    }));
}

/// Each worker plays at least one scene. The saboteur goes on until the last has finished.
fn play_round(workers: &mut [Worker], saboteur: &mut Saboteur, end: Instant, watchdog: &Watchdog) {
    let are_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while step("saboteur", watchdog, || saboteur.strike()) {
                if are_done.load(Relaxed) {
                    break;
                }
            }
        });
        on_threads(workers, |name, worker| {
            while step(name, watchdog, || worker.play()) && Instant::now() < end {}
        });
        are_done.store(true, Relaxed);
    });
    fault::disable();
    on_threads(workers, |name, worker| _ = step(name, watchdog, || worker.reconnect()));
    fault::enable();
}

fn on_threads(workers: &mut [Worker], work: impl Fn(&str, &mut Worker) + Sync) {
    thread::scope(|scope| {
        let threads = Vec::from_iter(workers.iter_mut().enumerate().map(|(index, worker)| {
            let (name, work) = (format!("{}-{index}", worker.kind.name), &work);
            let thread = thread::Builder::new().name(name.clone());
            let body = move || {
                give_way_to_devices();
                work(&name, worker);
            };
            thread.spawn_scoped(scope, body).expect("a thread starts")
        }));
        // The hook has recorded any panic.
        threads.into_iter().for_each(|thread| _ = thread.join());
    });
}

/// A real device does not queue for the CPU behind its callers. A model that does is taken for hung.
#[allow(unsafe_code)]
fn give_way_to_devices() {
    // SAFETY: it touches no memory. On Linux it lowers the calling thread's priority alone.
    unsafe { libc::nice(19) };
}

/// Returns whether it went right.
fn step(name: &str, watchdog: &Watchdog, work: impl FnOnce() -> Checked) -> bool {
    let result = watchdog.watch(name, work);
    result.map_err(|wrong| WRONGS.lock().push(format!("{name}: {wrong}"))).is_ok()
}
