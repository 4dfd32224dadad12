//! `wd ctl`, against real `wd serve` processes.

use std::{
    process,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{
    running::Running,
    sandbox::{self, Finished, Sandbox, WD, text},
};

/// The group `team`, whose ranks are even.
struct Team {
    sandbox: Sandbox,
    uris: Vec<String>,
    servers: Vec<Running>,
}

impl Team {
    /// One server for each set of flags.
    fn start(flags: &[&str]) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let uri = |_| format!("shm://ctl-{}-{}", process::id(), NEXT.fetch_add(1, Relaxed));
        let (sandbox, uris) = (Sandbox::new(), Vec::from_iter(flags.iter().map(uri)));
        let members = || (0..).step_by(2).zip(&uris);
        let lines: String = members().map(|(rank, uri)| format!("{rank} {uri}\n")).collect();
        sandbox
            .write("team.attach_info_tmp", format!("name team\nsize {}\nall\n{lines}", uris.len()));
        sandbox.write_key("key", "a secret of sixteen bytes or more");
        sandbox.write_key("control", "another secret, for steering");
        let servers = members().zip(flags).map(|((rank, uri), flags)| {
            let args =
                format!("serve {uri} -v -p 1 --group team --rank {rank} --attach-dir . {flags}");
            let mut server = Running::start(&mut sandbox.command(WD, &args));
            server.address();
            server
        });
        Self { servers: servers.collect(), sandbox, uris }
    }

    fn ctl(&self, args: &str) -> Finished {
        self.sandbox.wd(&format!("ctl {args} --group team --attach-dir ."))
    }

    fn json(&self, args: &str) -> Value {
        serde_json::from_slice(&self.ctl(&format!("{args} --json")).succeeds()).unwrap()
    }
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn members_are_found_by_name_file_or_uri() {
    let team = Team::start(&[""; 2]);
    let (list, pids) = (team.json("list"), Value::from_iter(team.servers.iter().map(Running::id)));
    assert_eq!((&list["group"], &list["version"]), (&json!("team"), &json!(2)));
    assert_eq!(column(&list["members"], "pid"), pids);
    let table = team.ctl("list").prints();
    assert!(table.contains(&format!("\nrank=2 uri={} host=", team.uris[1])), "{table}");
    assert_eq!(team.sandbox.wd("ctl list team.attach_info_tmp").prints(), table);
    let mut by_variable = team.sandbox.command(WD, "ctl list --group team");
    assert_eq!(sandbox::run(by_variable.env("CRT_ATTACH_INFO_PATH", "."), &[]).prints(), table);
    let by_uri = team.sandbox.wd(&format!("ctl list {}", team.uris.join(" "))).prints();
    assert_eq!(by_uri, table.replace("rank=2", "rank=1"));
}

#[test]
fn statistics_count_each_members_own_work() {
    let team = Team::start(&[""; 2]);
    let args = format!("compress --engine hardware --remote {}", team.uris[1]);
    team.sandbox.pipe(&args, &text(300_000)).succeeds();
    let stats = team.json("stats");
    let bytes_in = |member: usize| -> u64 {
        let drivers = stats["members"][member]["drivers"].as_array().unwrap();
        drivers.iter().map(|driver| driver["bytes_in"].as_u64().unwrap()).sum()
    };
    assert_eq!((bytes_in(0), bytes_in(1)), (0, 300_000));
}

#[test]
fn a_policy_reaches_all_but_a_killed_member() {
    let mut team = Team::start(&[""; 9]);
    let killed = team.servers.remove(3);
    killed.signal(Signal::SIGKILL);
    killed.finish();
    let output = team.ctl("policy Round_Robin --json").exits(1, "wd: rank 6 (shm://");
    let output: Value = serde_json::from_slice(&output).unwrap();
    assert_eq!(column(&output["failures"], "rank"), json!([6]));
    assert_eq!(column(&output["members"], "rank"), json!([0, 2, 4, 8, 10, 12, 14, 16]));
    team.ctl("policy node:0 --rank 0").succeeds();
    let policies = column(&team.json("list --rank 0,8")["members"], "policy");
    assert_eq!(policies, json!(["node:0", "round-robin"]));
}

#[test]
fn a_stopped_member_times_out() {
    let team = Team::start(&[""]);
    team.servers[0].signal(Signal::SIGSTOP);
    let finished = team.ctl("stats --timeout 0.2");
    team.servers[0].signal(Signal::SIGCONT);
    finished.exits(1, "1 of 1 members failed");
}

#[test]
fn faults_are_injected_only_where_allowed() {
    let team = Team::start(&["--allow-faults", ""]);
    for change in ["set rpc.receive --max-faults 1", "on"] {
        let done = team.ctl(&format!("fault {change}")).exits(1, "--allow-faults");
        assert_eq!(done, format!("rank=0 uri={} done\n", team.uris[0]).as_bytes());
    }
    // Long enough for the call to arrive on a busy machine, or the next one would meet the fault.
    team.ctl("list --rank 0 --timeout 3").exits(1, "wd: rank 0");
    assert_eq!(column(&team.json("list")["members"], "injects_faults"), json!([true, false]));
    team.ctl("fault off --rank 0").succeeds();
    assert_eq!(column(&team.json("list")["members"], "injects_faults"), json!([false, false]));
}

#[test]
fn the_key_is_needed() {
    let team = Team::start(&["--key-file key"; 2]);
    team.ctl("policy throughput").exits(1, "2 of 2 members failed");
    assert_eq!(column(&team.json("list --key-file key")["members"], "policy"), json!([null, null]));
}

#[test]
fn mistakes_are_named() {
    let team = Team::start(&[""]);
    team.ctl("policy fastest").exits(1, "round-robin");
    team.ctl("list --rank 1").exits(1, "rank 1");
    team.ctl("fault set 1 --probability 3/2").exits(1, "fraction");
    team.sandbox.wd("ctl list --group other --attach-dir .").exits(1, "other.attach_info_tmp");
    let args = format!("serve {}-b --group team --rank 1 --attach-dir .", team.uris[0]);
    team.sandbox.wd(&args).exits(1, "rank 1");
}

#[test]
fn a_policy_for_what_does_not_exist_is_refused() {
    let team = Team::start(&[""]);
    team.ctl("policy device:cpu").succeeds();
    team.ctl("policy device:hisi_zip-99")
        .exits(1, "there is no device hisi_zip-99; there are: cpu");
    team.ctl("policy node:999").exits(1, "there is no node 999; there are: 0");
    team.ctl("policy context:999").exits(1, "there is no context 999; there are: 0");
    assert_eq!(column(&team.json("list")["members"], "policy"), json!(["device:cpu"]));
}

#[test]
fn steering_takes_the_control_key_and_looking_either() {
    let team = Team::start(&["--key-file key --control-key-file control --allow-faults"; 6]);
    for command in ["policy round-robin", "fault on"] {
        team.ctl(&format!("{command} --key-file key")).exits(1, "6 of 6 members failed");
    }
    assert_eq!(column(&team.json("list --key-file key")["members"], "policy"), json!(vec![(); 6]));
    team.ctl("policy round-robin --control-key-file control").succeeds();
    let policies = column(&team.json("list --key-file control")["members"], "policy");
    assert_eq!(policies, json!(vec!["round-robin"; 6]));
}
