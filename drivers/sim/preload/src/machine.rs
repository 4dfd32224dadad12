//! This process's model, and the files through which it reports to `with-idxd`.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process,
    sync::{Mutex, Once, OnceLock},
    time::Duration,
};

use log::{LevelFilter, Log, Metadata, Record};
use wd_driver_sim::{IdxdCounters, IdxdFault, IdxdModel, IdxdSim};

/// With the process that has made it, since a forked child has none of its threads.
static MODEL: Mutex<Option<(u32, IdxdSim)>> = Mutex::new(None);

fn scratch() -> PathBuf {
    env::var_os("WD_IDXD_DIR").expect("with-idxd sets it").into()
}

pub(crate) fn model() -> IdxdSim {
    static REPORTS: Once = Once::new();
    REPORTS.call_once(|| {
        let _ = log::set_logger(&Violations);
        log::set_max_level(LevelFilter::Warn);
        // SAFETY: the function takes nothing, and this library is never unloaded.
        unsafe { libc::atexit(report_counters) };
    });
    let mut model = MODEL.lock().unwrap();
    model.take_if(|(owner, _)| *owner != process::id());
    model.get_or_insert_with(|| (process::id(), build())).1.clone()
}

fn build() -> IdxdSim {
    let options = env::var("WD_IDXD_OPTIONS").unwrap_or_default();
    let has = |option| options.split(' ').any(|given| given == option);
    let configure = |model: IdxdModel| {
        let model =
            if has("dedicated") { model.dedicated_queue(32) } else { model.shared_queue(64) };
        model.dedicated_queue(32).may_map(!has("write")).block_on_fault(has("block-on-fault"))
    };
    let dsa = IdxdModel::dsa().max_batch(if has("write") { 0 } else { 32 });
    // Intel's programs give more room than the kernel's default of 2 MiB allows.
    let iaa = IdxdModel::iaa().max_transfer(1 << 30);
    let sim = IdxdSim::builder().device(configure(dsa)).device(configure(iaa));
    let sim = sim.build().expect("the settings are in range");
    for (after, fault) in options.split(' ').filter_map(fault) {
        sim.devices().iter().for_each(|device| device.inject_after(after, fault));
    }
    sim
}

fn fault(option: &str) -> Option<(u64, IdxdFault)> {
    let (name, after) = option.split_once(':').unwrap_or((option, "0"));
    let fault = match name {
        "page-fault" => IdxdFault::PageFault { offset: 1000 },
        "full-queue" => IdxdFault::FullQueue { refusals: 200 },
        "lost-completion" => IdxdFault::LostCompletion,
        "late-write" => IdxdFault::LateWrite { delay: Duration::from_secs(3) },
        "wrong-result" => IdxdFault::WrongResult,
        "hang" => IdxdFault::Hang,
        "remove" => IdxdFault::Remove,
        _ => return None,
    };
    Some((after.parse().ok()?, fault))
}

/// The directory whose `sys` and `dev` stand for the model's parts of the real ones.
pub(crate) fn root() -> &'static Path {
    static ROOT: OnceLock<PathBuf> = OnceLock::new();
    ROOT.get_or_init(|| {
        let (root, draft) = (scratch().join("root"), scratch().join(process::id().to_string()));
        if !root.exists() {
            write_tree(&draft).expect("the scratch directory can be written");
            // This fails if another process has been quicker.
            let _ = fs::rename(&draft, &root);
        }
        root
    })
}

fn write_tree(root: &Path) -> io::Result<()> {
    let model = model();
    let attributes =
        model.attributes().into_iter().map(|(path, text)| (format!("sys/{path}"), text + "\n"));
    let nodes = model.nodes().into_iter().map(|node| (format!("dev/{node}"), String::new()));
    attributes.chain(nodes).try_for_each(|(path, text)| {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::write(path, text)
    })
}

/// A daemon may outlive the script and its directory, so a failure is no error.
fn append(file: &str, line: &str) {
    let file = fs::File::options().create(true).append(true).open(scratch().join(file));
    let _ = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
}

extern "C" fn report_counters() {
    let Ok(Some((owner, model))) = MODEL.try_lock().map(|model| model.clone()) else { return };
    for device in model.devices().iter().filter(|_| owner == process::id()) {
        let IdxdCounters {
            descriptors,
            batches,
            by_enqcmd,
            by_movdir64b,
            by_write,
            refusals,
            page_faults,
            ..
        } = device.counters();
        let line = format!(
            "{} descriptors={descriptors} batches={batches} enqcmd={by_enqcmd} movdir64b={by_movdir64b} \
             write={by_write} refusals={refusals} page_faults={page_faults}",
            device.name()
        );
        append("stats", &line);
    }
}

/// The model logs each violation as it happens, so that one of a killed process counts too.
struct Violations;

impl Log for Violations {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        append("violations", &record.args().to_string());
    }

    fn flush(&self) {}
}
