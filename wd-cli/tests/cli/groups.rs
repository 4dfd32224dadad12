//! Servers that join, leave and die, and the clients that follow them.

use std::{fs::File, process, thread, time::Duration};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{
    running::{Running, wait_until},
    sandbox::{Sandbox, WD, text},
};

const CHUNK: usize = 512 << 10;

fn uris<const N: usize>(name: &str) -> [String; N] {
    std::array::from_fn(|index| format!("shm://group-{name}-{}-{index}", process::id()))
}

fn serve(sandbox: &Sandbox, uri: &str, options: &str) -> Running {
    let args = format!("serve {uri} -v -p 1 {options}");
    let mut server = Running::start(&mut sandbox.command(WD, &args));
    server.address();
    server
}

fn json(sandbox: &Sandbox, args: &str) -> Value {
    serde_json::from_slice(&sandbox.wd(&format!("ctl {args} --json")).succeeds()).unwrap()
}

/// Waits until `target` lists just these members, which are in the order of their URIs.
#[track_caller]
fn await_members(sandbox: &Sandbox, target: &str, expected: &[(&String, &str)]) {
    let expected =
        expected.iter().map(|(uri, state)| serde_json::json!({ "uri": uri, "state": state }));
    let expected = Value::from_iter(expected);
    wait_until(&format!("{target} lists {expected}"), || {
        thread::sleep(Duration::from_millis(50));
        json(sandbox, &format!("members {target}"))["members"] == expected
    });
}

fn has_worked(sandbox: &Sandbox, uri: &str) -> bool {
    let stats = json(sandbox, &format!("stats {uri}"));
    stats["members"][0]["drivers"].as_array().unwrap().iter().any(|it| it["requests"] != 0)
}

#[test]
fn servers_join_leave_and_are_found_dead_with_no_call_being_made() {
    let (sandbox, [a, b, c, d]) = (Sandbox::new(), uris("life"));
    let _first = serve(&sandbox, &a, "");
    let second = serve(&sandbox, &b, &format!("--join {a}"));
    let third = serve(&sandbox, &c, &format!("--join {d} --join {b}"));
    await_members(&sandbox, &a, &[(&a, "alive"), (&b, "alive"), (&c, "alive")]);
    assert_eq!(json(&sandbox, &format!("list group:{a}"))["members"].as_array().unwrap().len(), 3);

    second.signal(Signal::SIGTERM);
    second.finish().succeeds();
    drop(third);
    await_members(&sandbox, &format!("{c} {a}"), &[(&a, "alive"), (&c, "dead")]);
    let table = sandbox.wd(&format!("ctl members {a}")).prints();
    assert_eq!(table, format!("uri={a} state=alive\nuri={c} state=dead\n"));
    sandbox.wd(&format!("ctl policy throughput GROUP:{a}")).succeeds();

    let _third = serve(&sandbox, &c, "");
    await_members(&sandbox, &c, &[(&a, "alive"), (&c, "alive")]);
}

#[test]
fn a_server_joins_a_group_by_the_name_that_clients_use() {
    let (sandbox, [a, b]) = (Sandbox::new(), uris("named"));
    let _first = serve(&sandbox, &a, "");
    let _second = serve(&sandbox, &b, &format!("--join group:{a}"));
    await_members(&sandbox, &a, &[(&a, "alive"), (&b, "alive")]);
}

#[test]
fn a_fifth_server_leaves_the_others_answering() {
    let (sandbox, uris) = (Sandbox::new(), uris::<6>("fifth"));
    let write = |size: usize| {
        let lines: String = (0..size).map(|rank| format!("{rank} {}\n", uris[rank])).collect();
        sandbox.write("team.attach_info_tmp", format!("name team\nsize {size}\nall\n{lines}"));
    };
    let ranked =
        |it: usize| serve(&sandbox, &uris[it], &format!("--group team --rank {it} --attach-dir ."));
    write(4);
    let mut servers = Vec::from_iter((0..4).map(ranked));
    write(5);
    servers.push(ranked(4));
    servers.push(serve(&sandbox, &uris[5], &format!("--join {}", uris[1])));
    let count =
        |target| json(&sandbox, &format!("list {target}"))["members"].as_array().unwrap().len();
    assert_eq!(count("team.attach_info_tmp"), 5);
    let all = Vec::from_iter(uris.iter().map(|uri| (uri, "alive")));
    uris.iter().for_each(|uri| await_members(&sandbox, uri, &all));
    assert_eq!(count("group:team.attach_info_tmp"), 6);
}

#[test]
fn one_stream_follows_its_group() {
    let (sandbox, [a, b], chunk) = (Sandbox::new(), uris("stream"), text(CHUNK));
    let first = serve(&sandbox, &a, "");
    let args = format!("compress -1 --engine hardware --stats --remote group:{a}");
    let out = File::create(sandbox.path("out")).unwrap();
    let (mut client, mut given) = (Running::start(sandbox.command(WD, &args).stdout(out)), 0);
    let mut feed_until_used = |uri: &str| {
        wait_until(&format!("{uri} has worked"), || {
            (0..4).for_each(|_| client.give(&chunk));
            given += 4;
            thread::sleep(Duration::from_millis(100));
            has_worked(&sandbox, uri)
        });
    };
    feed_until_used(&a);
    let _second = serve(&sandbox, &b, &format!("--join {a}"));
    feed_until_used(&b);
    drop(first);
    let _first = serve(&sandbox, &a, &format!("--join {b}"));
    feed_until_used(&a);

    client.end_input();
    let client = client.finish();
    let stats = client.stderr();
    client.exits(0, "engine=remote ");
    let servers = Vec::from_iter(stats.lines().filter_map(|line| line.strip_prefix("server=")));
    assert!(servers.iter().map(|line| line.split(' ').next().unwrap()).eq([&a, &b]), "{stats}");
    assert!(servers.iter().all(|line| !line.contains(" requests=0 ")), "{stats}");
    assert!(sandbox.pipe("decompress", &sandbox.read("out")).succeeds() == chunk.repeat(given));
}

#[test]
fn a_dead_or_stopped_server_among_several_stops_no_client() {
    let (sandbox, [a, b, c], data) = (Sandbox::new(), uris("several"), text(100_000));
    let _first = serve(&sandbox, &a, "");
    let stopped = serve(&sandbox, &b, &format!("--join {a}"));
    stopped.signal(Signal::SIGSTOP);
    for prefix in ["", "group:"] {
        let remotes = [&c, &b, &a].map(|uri| format!("--remote {prefix}{uri}")).join(" ");
        let client = sandbox.pipe(&format!("compress --engine hardware --stats {remotes}"), &data);
        let stats = client.stderr();
        let notice = format!("starting without a server: {b}");
        assert!(!prefix.is_empty() || stats.contains(&notice), "{stats}");
        let packed = client.exits(0, &format!("server={a} requests=1 "));
        assert!(sandbox.pipe("decompress", &packed).succeeds() == data);
    }
}

#[test]
fn a_control_key_keeps_mere_clients_out_of_the_group() {
    let (sandbox, [a, b]) = (Sandbox::new(), uris("keys"));
    sandbox.write_key("key", [1; 32]);
    sandbox.write_key("control", [2; 32]);
    let _first = serve(&sandbox, &a, "--key-file key --control-key-file control");
    sandbox.wd(&format!("serve {b} --join {a}")).exits(1, " key");
    sandbox.wd(&format!("serve {b} --join {a} --key-file key")).exits(1, "control key");
    let _second =
        serve(&sandbox, &b, &format!("--join {a} --key-file key --control-key-file control"));
    await_members(&sandbox, &format!("{a} --key-file key"), &[(&a, "alive"), (&b, "alive")]);
}

#[test]
fn mistakes_are_named() {
    let (sandbox, [a, b]) = (Sandbox::new(), uris("mistakes"));
    sandbox.wd(&format!("serve {a} --join {b} --timeout 0.2")).exits(1, "cannot join the group");
    sandbox.wd(&format!("serve {a} --join host:80")).exits(1, "is not like");
    sandbox.wd(&format!("ctl members {a}")).exits(1, "nobody listens");
    sandbox.wd(&format!("compress --remote group:{a}")).exits(1, "no member of the group answers");
    sandbox.wd(&format!("compress --remote group:{a} --remote {b}")).exits(1, "not both");
}
