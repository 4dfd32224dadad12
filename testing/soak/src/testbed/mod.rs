//! What all threads share, for the whole run.

mod injector;
mod machine;
pub mod points;
pub mod service;

use std::{
    process,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use wd_comp::{Engine, Preference, Verify};
use wd_copy::Network;
use wd_core::wait::lock::Mutex;
use wd_remote::{Remote, Server};
use wd_rpc::{Endpoint, Group, Node};

pub use self::{
    injector::{FaultInjector, quarantine_budget},
    machine::SimMachine,
};
use crate::check::SoakResult;

/// Longer than any wait for the CPU, so that only a fault makes anything time out.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(60);
/// With a shorter timeout, a simulated device would count as hung whenever its thread waits for the
/// CPU.
const HANG_TIMEOUT: Duration = Duration::from_secs(1);
pub const MEMBERS: u32 = 5;
const TCP: &str = "tcp://127.0.0.1:0";

pub struct Testbed {
    pub machine: SimMachine,
    /// Its devices also flip bytes, so all that runs on it is verified.
    pub corrupting: SimMachine,
    /// Its hardware is the two engine servers.
    pub remote: Engine,
    pub network: Network,
    pub group: Group,
    /// The nodes that never restart, and then the group's members.
    pub endpoints: Vec<Endpoint>,
    has_tcp: bool,
    allows_quarantine: bool,
    /// These never restart, so that what they leak adds up.
    _steady: (Vec<Node>, Server),
    members: Mutex<Vec<Node>>,
    engine_server: Mutex<Option<Server>>,
    /// Counts both the start and the end of each restart.
    restart_edges: AtomicU64,
    quarantined_by_dropped_engines: AtomicU64,
    /// Whether the budget of quarantined memory allows another fault.
    pub may_quarantine: AtomicBool,
}

pub fn new_shm_uri() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("shm://wd-soak-{}-{}", process::id(), COUNT.fetch_add(1, SeqCst))
}

impl Testbed {
    pub fn new(has_tcp: bool, allows_quarantine: bool) -> SoakResult<Self> {
        // A busy machine would otherwise cause hangs, and so quarantine, with no fault.
        let hang_timeout = if allows_quarantine { HANG_TIMEOUT } else { LONG_TIMEOUT };
        let machine = SimMachine::new(3, hang_timeout, Verify::Never)?.proven()?;
        let network = Network::builder().engine(&machine.engine).peer_timeout(LONG_TIMEOUT);
        let network = network.chunk_size(32 << 10).window(128 << 10).build()?;
        let tcp_or_shm_uri = || if has_tcp { TCP.into() } else { new_shm_uri() };

        let serve = |uri: String| service::start(&network, &uri);
        let steady = vec![serve(new_shm_uri())?, serve(tcp_or_shm_uri())?];
        let members = (0..MEMBERS).map(|_| serve(new_shm_uri())).collect::<SoakResult<Vec<_>>>()?;
        let group = Group::new("soak")?;
        for (rank, member) in (0..).zip(&members) {
            group.add(rank, &service::endpoint(member)?.uri().to_string())?;
        }

        let steady_server = serve_engine(&machine, &network, &tcp_or_shm_uri())?;
        let server = serve_engine(&machine, &network, &new_shm_uri())?;
        let servers = [&steady_server, &server].map(|server| server.uri().to_string());
        let remote = machine::cpu_engine().driver(Remote::connect(&network, servers)?);
        Ok(Self {
            corrupting: SimMachine::new(1, hang_timeout, Verify::Always)?.proven()?,
            remote: machine::build_and_probe(remote.hang_timeout(HANG_TIMEOUT / 3))?,
            endpoints: steady
                .iter()
                .chain(&members)
                .map(service::endpoint)
                .collect::<SoakResult<_>>()?,
            machine,
            network,
            group,
            has_tcp,
            allows_quarantine,
            _steady: (steady, steady_server),
            members: Mutex::new(members),
            engine_server: Mutex::new(Some(server)),
            restart_edges: AtomicU64::new(0),
            quarantined_by_dropped_engines: AtomicU64::new(0),
            may_quarantine: AtomicBool::new(false),
        })
    }

    /// An address to listen at.
    pub fn new_uri(&self, prefers_tcp: bool) -> String {
        if self.has_tcp && prefers_tcp { TCP.into() } else { new_shm_uri() }
    }

    /// Drops a member with its calls in flight, and starts another at its address.
    fn restart_member(&self, index: usize) -> SoakResult {
        let mut members = self.members.lock();
        let uri = service::endpoint(&members[index])?.uri().to_string();
        self.restart_edges.fetch_add(1, SeqCst);
        members[index].shut_down();
        members[index] = service::start(&self.network, &uri)?;
        self.restart_edges.fetch_add(1, SeqCst);
        Ok(())
    }

    fn restart_engine_server(&self) -> SoakResult {
        let mut server = self.engine_server.lock();
        let uri = server.take().ok_or("the engine server is gone")?.uri().to_string();
        *server = Some(serve_engine(&self.machine, &self.network, &uri)?);
        Ok(())
    }

    /// A number that changes whenever a fault breaks or refuses a connection for calls. It is odd
    /// while a member is down.
    pub fn disconnects(&self) -> u64 {
        self.restart_edges.load(SeqCst) + 2 * points::firings(&points::BREAK_CONNECTION)
    }

    pub fn retire(&self, machine: SimMachine) -> SoakResult {
        self.quarantined_by_dropped_engines.fetch_add(machine.quarantined(), SeqCst);
        machine.violations().pop().map_or(Ok(()), |violation| Err(violation.into()))
    }

    pub fn quarantined(&self) -> u64 {
        let dropped = self.quarantined_by_dropped_engines.load(SeqCst);
        self.machine.quarantined() + self.corrupting.quarantined() + dropped
    }

    pub fn device_requests(&self) -> u64 {
        self.machine.device_requests() + self.corrupting.device_requests()
    }

    pub fn violations(&self) -> Vec<String> {
        [self.machine.violations(), self.corrupting.violations()].concat()
    }
}

fn serve_engine(machine: &SimMachine, network: &Network, uri: &str) -> SoakResult<Server> {
    let server = Server::builder(&machine.engine).preference(Preference::Auto);
    Ok(server.network(network).listen(uri).build()?)
}
