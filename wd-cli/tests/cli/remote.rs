//! `wd serve` and `--remote`.

use std::{
    fs::File,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

use nix::sys::signal::Signal;

use crate::{
    running::{Running, wait_until},
    sandbox::{LARGE, Sandbox, WD, run, text},
};

const CHUNK: usize = 512 << 10;

/// Starts a server, and gives its address.
fn serve(sandbox: &Sandbox, name: &str, options: &str) -> (Running, String) {
    let args = format!("serve -v shm://wd-serve-{name}-{} {options}", std::process::id());
    let mut server = Running::start(&mut sandbox.command(WD, &args));
    let uri = server.address();
    (server, uri)
}

/// A figure from a driver's line of `--stats`.
fn figure(stats: &str, driver: &str, name: &str) -> u64 {
    let line = stats.lines().find(|line| line.starts_with(&format!("engine={driver} ")));
    let mut fields = line.expect(stats).split(' ').filter_map(|field| field.split_once('='));
    fields.find(|&(key, _)| key == name).map_or(0, |(_, value)| value.parse().unwrap())
}

fn serves_a_file_and_drains(sandbox: &Sandbox, server: Running, options: &str) {
    let data = text(LARGE);
    let client = sandbox.pipe(&format!("compress --engine hardware --stats {options}"), &data);
    assert_eq!(figure(&client.stderr(), "remote", "bytes_in"), LARGE as u64);
    let packed = client.exits(0, "engine=remote requests=5 ");
    assert!(sandbox.pipe("decompress", &packed).succeeds() == data);
    server.signal(Signal::SIGTERM);
    server.finish().exits(0, &format!("engine=cpu requests=5 bytes_in={LARGE} "));
}

#[test]
fn a_server_does_the_work_and_ends_on_sigterm() {
    let sandbox = Sandbox::new();
    let (server, uri) = serve(&sandbox, "plain", "--stats -p 1");
    serves_a_file_and_drains(&sandbox, server, &format!("--remote {uri} --remote {uri}"));
}

#[test]
#[ignore = "needs libfabric"]
fn a_server_does_the_work_over_fabric() {
    let sandbox = Sandbox::new();
    sandbox.write_key("key", [1; 32]);
    let args = "serve tcp://127.0.0.1:0 --key-file key --stats";
    let mut server = Running::start(&mut sandbox.command(WD, args));
    let options = format!("--remote {} --key-file key", server.address());
    serves_a_file_and_drains(&sandbox, server, &options);
}

/// Stops a server that has worked for a client. Once the client is stuck on it, it gets `signals`.
fn survives(name: &str, signals: &[Signal]) -> (Running, String) {
    let (sandbox, chunk, given) = (Sandbox::new(), text(CHUNK), AtomicUsize::new(0));
    let (server, uri) = serve(&sandbox, name, "-p 1");
    let mut command = sandbox.command(WD, &format!("compress -p 1 --stats --remote {uri}"));
    let mut client = Running::start(command.stdout(File::create(sandbox.path("out")).unwrap()));
    // More than the client holds at once, so the first are done.
    (0..12).for_each(|_| client.give(&chunk));
    server.signal(Signal::SIGSTOP);
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..36 {
                client.give(&chunk);
                given.fetch_add(1, Relaxed);
            }
            client.end_input();
        });
        wait_until("the client is stuck", || {
            let before = given.load(Relaxed);
            thread::sleep(Duration::from_millis(200));
            given.load(Relaxed) == before
        });
        signals.iter().for_each(|&signal| server.signal(signal));
    });
    let client = client.finish();
    let stats = client.stderr();
    client.exits(0, "engine=remote");
    assert!(sandbox.pipe("decompress", &sandbox.read("out")).succeeds() == chunk.repeat(48));
    assert!(figure(&stats, "remote", "bytes_in") > 0, "it had not served: {stats}");
    assert_eq!(figure(&stats, "remote", "quarantined_bytes"), 0);
    (server, stats)
}

#[test]
fn a_killed_server_costs_only_time() {
    let (_, stats) = survives("killed", &[Signal::SIGKILL]);
    assert!(figure(&stats, "remote", "fallbacks_lost") > 0, "it had no work: {stats}");
}

#[test]
#[ignore = "waits out the hang timeout"]
fn a_stopped_server_costs_only_time() {
    let (_, stats) = survives("stopped", &[]);
    assert!(figure(&stats, "remote", "fallbacks_lost") > 0, "it had no work: {stats}");
}

#[test]
fn a_server_drains_in_the_middle_of_a_stream() {
    let (server, _) = survives("drained", &[Signal::SIGTERM, Signal::SIGCONT]);
    server.finish().succeeds();
}

#[test]
fn a_server_that_cannot_be_used_is_an_error_before_any_file_is_touched() {
    let sandbox = Sandbox::new();
    sandbox.write_key("right", [1; 32]);
    sandbox.write_key("wrong", [2; 32]);
    sandbox.write("file", "text");
    let (_server, uri) = serve(&sandbox, "keyed", "--key-file right");
    let compress = |options: &str| sandbox.wd(&format!("compress file --remote {uri}{options}"));
    compress(" --key-file wrong").exits(1, " key");
    compress("").exits(1, " key");
    compress("-absent").exits(1, "nobody listens");
    compress(" --engine cpu").exits(1, "no work for --remote");
    assert_eq!(sandbox.names(), ["file", "right", "wrong"]);
    compress(" --key-file right --ke --re").succeeds();
    assert_eq!(sandbox.names(), ["file", "file.gz", "right", "wrong"]);
}

#[test]
fn limits_are_kept_and_named() {
    let (sandbox, data) = (Sandbox::new(), text(100_000));
    let (_server, uri) = serve(&sandbox, "limited", "--client-memory 64k --max-input 200k");
    let args = format!("compress --engine hardware --remote {uri}");
    sandbox.pipe(&args, &data).exits(1, "client_memory is 65536");
    sandbox.pipe(&args, &data.repeat(3)).exits(1, "no engine takes more than 204800");
    sandbox.pipe(&args, &data[..1000]).succeeds();
    sandbox.wd(&format!("serve {uri}-2 --max-output 2G")).exits(1, "max_output must be");
}

#[test]
fn a_server_obeys_carts_variables() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(WD, "serve --stats");
    let mut server = Running::start(command.env("CRT_PHY_ADDR_STR", "sm").env("CRT_CTX_NUM", "2"));
    let uri = server.address();
    let second = wd_rpc::Endpoint::new(&uri).unwrap().with_tag(1);
    let client = wd_rpc::Node::builder().build().unwrap().context(0);
    assert_eq!(client.versions(&second, 0xfd).unwrap(), [1]);
    serves_a_file_and_drains(&sandbox, server, &format!("--remote {uri}"));

    run(sandbox.command(WD, "serve").env_remove("OFI_INTERFACE"), b"").exits(1, "no URI");
    let mut command = sandbox.command(WD, &format!("serve {uri}"));
    run(command.env("CRT_TIMEOUT", "soon"), b"").exits(1, "CRT_TIMEOUT: ");
}

#[test]
#[ignore = "needs libfabric"]
fn a_server_with_a_key_listens_on_its_interface_and_in_its_domain() {
    let sandbox = Sandbox::new();
    sandbox.write_key("key", [1; 32]);
    let mut command = sandbox.command(WD, "serve --key-file key --stats");
    let mut server = Running::start(command.env("OFI_INTERFACE", "lo").env("OFI_DOMAIN", "lo"));
    let options = format!("--remote {} --key-file key", server.address());
    serves_a_file_and_drains(&sandbox, server, &options);
    run(command.env("OFI_DOMAIN", "absent0"), b"").exits(1, "absent0");
}
