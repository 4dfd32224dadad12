//! Servers whose work the test can hold back and watch.

use std::{
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use wd_comp::{Buffer, Codec, Engine, Format, Preference, Request, drivers::Cpu};
use wd_core::wait::lock::Mutex;
use wd_core::{
    Outcome, Result,
    comp::{Compression, Setup, Task},
    driver::{Call, Capabilities, Compute, Device, DeviceInfo},
};
use wd_remote::{Network, Remote, Server, ServerBuilder};

pub const TIMEOUT: Duration = Duration::from_secs(60);

/// The CPU, but it notes the length of each input, and then waits while it is held.
#[derive(Default)]
pub struct Watched {
    pub is_held: AtomicBool,
    /// It takes no input below this length.
    pub shortest: usize,
    pub begun: Mutex<Vec<usize>>,
}

impl Capabilities<Compression> for Watched {
    fn info(&self) -> DeviceInfo {
        Cpu.info()
    }

    fn accepts(&self, setup: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        Cpu.accepts(setup, task).map(|lengths| self.shortest..=*lengths.end())
    }
}

impl Compute<Compression> for Watched {
    fn run(&self, call: Call<'_, Compression>) -> Result<Outcome<Compression>> {
        self.begun.lock().push(call.src.len());
        wait_until(|| !self.is_held.load(SeqCst));
        Cpu.run(call)
    }
}

pub fn held(threads: usize) -> (Arc<Watched>, ServerBuilder) {
    serving(Watched { is_held: true.into(), ..Watched::default() }, threads)
}

pub fn serving(device: Watched, threads: usize) -> (Arc<Watched>, ServerBuilder) {
    let device = Arc::new(device);
    let engine = Engine::builder().threads(threads).builtin_drivers(false);
    let engine = engine.driver(Device::Compute(device.clone())).build().unwrap();
    (device, Server::builder(&engine))
}

pub fn plain() -> ServerBuilder {
    Server::builder(&Engine::builder().threads(2).build().unwrap())
}

pub fn new_uri() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("shm://wd-remote-test-{}-{}", std::process::id(), COUNT.fetch_add(1, SeqCst))
}

pub fn remote(servers: &[&Server]) -> Remote {
    let uris = servers.iter().map(|server| server.uri().to_string());
    Remote::connect(&Network::new().unwrap(), uris).unwrap()
}

pub fn client(servers: &[&Server], preference: Preference) -> Codec {
    let engine = Engine::builder().threads(1).hang_timeout(TIMEOUT).driver(remote(servers));
    let gzip = Codec::builder(Format::Gzip).preference(preference);
    gzip.engine(&engine.build().unwrap()).build().unwrap()
}

pub fn page(len: usize) -> Request {
    Request::compress(vec![7; len], Buffer::with_capacity(Format::Gzip.bound(len)))
}

#[track_caller]
pub fn wait_until(mut has_happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < TIMEOUT, "waited in vain");
        thread::sleep(Duration::from_millis(1));
    }
}
