//! The rounds. Engines, servers and connections outlive them; only the calling threads are new.

use std::{
    panic,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use wd_core::fault;
use wd_core::wait::lock::Mutex;

use crate::{
    Options,
    check::{SoakResult, require},
    evaluate::RunResults,
    report,
    sample::Sample,
    testbed::{FaultInjector, Testbed, points},
    watchdog::Watchdog,
    work::{SoakWorker, WORKLOADS},
};

/// The threads of collectives and of closed tcp links linger for 2 s.
const SETTLE_TIME: Duration = Duration::from_millis(2300);

/// A static, since a panic on one of wd's own threads counts too.
static ERRORS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Runs until the time is over, or to the end of the first round in which something is wrong.
pub fn soak(options: &Options, watchdog: &Watchdog) -> SoakResult<RunResults> {
    let is_wanted = |name| options.only.is_empty() || options.only.iter().any(|it| it == name);
    let kinds = Vec::from_iter(WORKLOADS.into_iter().filter(|kind| is_wanted(kind.name)));
    let threads = usize::from(options.threads);
    require(threads >= kinds.len(), "--threads must give each kind of work a thread")?;
    record_panics();

    let mut rng = Rng::with_seed(options.seed);
    let testbed =
        watchdog.watch("the start", || Testbed::new(options.tcp, !options.no_quarantine))?;
    let mut injector = FaultInjector::new(&testbed, rng.fork());
    let worker = |index| SoakWorker::new(&testbed, kinds[index % kinds.len()], rng.fork());
    let mut workers = (0..threads).map(worker).collect::<SoakResult<Vec<_>>>()?;
    points::switch_on(rng.u32(..));

    let duration = Duration::from_secs(options.seconds.into());
    let rounds = (options.seconds / 20).clamp(3, 30);
    println!("{threads} threads, {rounds} rounds in {duration:?}, seed {}\n", options.seed);
    report::heading();
    let (start, mut results) = (Instant::now(), RunResults::default());
    results.is_partial = kinds.len() < WORKLOADS.len();
    results.has_exact_heap = options.no_quarantine;
    for _ in 0..rounds {
        let requests_before = testbed.device_requests();
        run_round(&mut workers, &mut injector, Instant::now() + duration / rounds, watchdog);
        thread::sleep(SETTLE_TIME);
        let sample = Sample {
            at: start.elapsed(),
            quarantined: testbed.quarantined(),
            device_requests: testbed.device_requests() - requests_before,
            ..Sample::of_process()?
        };
        report::sample(&sample);
        results.samples.push(sample);
        ERRORS.lock().extend(testbed.violations());
        if !ERRORS.lock().is_empty() {
            break;
        }
    }

    for worker in &workers {
        results.work.entry(worker.kind.name).or_default().add(&worker.stats);
    }
    results.faults = injector.into_counts();
    results.faults.extend(points::counts());
    watchdog.watch("dropping the clients", || drop(workers));
    watchdog.watch("dropping the engines and servers", || drop(testbed));
    results.errors = ERRORS.lock().clone();
    Ok(results)
}

fn record_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        ERRORS.lock().push(panic.to_string());
        print(panic);
    }));
}

/// Each worker runs at least one scenario. The fault injector runs until the last worker has
/// finished.
fn run_round(
    workers: &mut [SoakWorker],
    injector: &mut FaultInjector,
    end: Instant,
    watchdog: &Watchdog,
) {
    let are_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while step("fault injector", watchdog, || injector.inject_one()) {
                if are_done.load(Relaxed) {
                    break;
                }
            }
        });
        on_threads(workers, |name, worker| {
            while step(name, watchdog, || worker.run_once()) && Instant::now() < end {}
        });
        are_done.store(true, Relaxed);
    });
    fault::disable();
    on_threads(workers, |name, worker| _ = step(name, watchdog, || worker.reconnect()));
    fault::enable();
}

fn on_threads(workers: &mut [SoakWorker], work: impl Fn(&str, &mut SoakWorker) + Sync) {
    thread::scope(|scope| {
        let threads = Vec::from_iter(workers.iter_mut().enumerate().map(|(index, worker)| {
            let (name, work) = (format!("{}-{index}", worker.kind.name), &work);
            let thread = thread::Builder::new().name(name.clone());
            let body = move || {
                lower_thread_priority();
                work(&name, worker);
            };
            thread.spawn_scoped(scope, body).expect("a thread starts")
        }));
        // The hook has recorded any panic.
        threads.into_iter().for_each(|thread| _ = thread.join());
    });
}

/// Lets the simulated devices' threads run first. A real device does not wait for the CPU behind
/// its callers, and a simulated one that does is treated as hung.
#[allow(unsafe_code)]
fn lower_thread_priority() {
    // SAFETY: it touches no memory. On Linux it lowers the calling thread's priority alone.
    unsafe { libc::nice(19) };
}

/// Runs `work` under the watchdog, records any error, and returns whether it succeeded.
fn step(name: &str, watchdog: &Watchdog, work: impl FnOnce() -> SoakResult) -> bool {
    let result = watchdog.watch(name, work);
    result.map_err(|wrong| ERRORS.lock().push(format!("{name}: {wrong}"))).is_ok()
}
