//! Hosts on a network of their own: network namespaces, joined by veth pairs and a bridge.
//!
//! Each lasts as long as a process that reads a pipe from the test, so none outlives it. They lie in
//! a user namespace, so they need no root. `.ci/network/run` installs the tools that they need.

use std::{
    io::Read,
    net::Ipv4Addr,
    ops::Range,
    process::{Command, Stdio},
};

use crate::{
    running::Running,
    sandbox::{Sandbox, WD, run},
};

/// Hosts that reach each other, and nothing else.
pub struct Lan {
    switch: Namespace,
    pub hosts: Vec<Namespace>,
}

pub struct Namespace(Running);

impl Lan {
    pub fn new(hosts: u8) -> Self {
        let switch = Namespace::loopback_only();
        switch.sh("ip link add bridge0 type bridge; ip link set bridge0 up");
        let join = |index: u8| {
            let host = Namespace::hold(switch.enter().args(["unshare", "--net"]));
            switch.sh(&format!(
                "ip link add port{index} type veth peer name eth0 netns {}
                 ip link set port{index} master bridge0 up",
                host.0.id()
            ));
            // Without segmentation offload, packets are as small and as many as on a wire.
            host.sh(&format!(
                "ip address add {}/24 dev eth0; ip link set eth0 gso_max_segs 1 up",
                Self::address(index.into())
            ));
            host
        };
        Self { hosts: (0..hosts).map(join).collect(), switch }
    }

    pub fn address(host: usize) -> Ipv4Addr {
        Ipv4Addr::new(192, 0, 2, u8::try_from(host + 1).unwrap())
    }

    /// From now on the host's packets vanish, and nobody is told.
    pub fn cut(&self, host: usize) {
        self.switch.sh(&format!("ip link set port{host} nomaster"));
    }

    /// From now on these hosts reach only each other, and nobody is told.
    pub fn partition(&self, hosts: Range<usize>) {
        self.switch.sh("ip link add bridge1 type bridge; ip link set bridge1 up");
        self.plug(hosts, "bridge1");
    }

    pub fn heal(&self, hosts: Range<usize>) {
        self.plug(hosts, "bridge0");
        self.switch.sh("ip link delete bridge1");
    }

    fn plug(&self, hosts: Range<usize>, bridge: &str) {
        let moves = hosts.map(|host| format!("ip link set port{host} master {bridge}\n"));
        self.switch.sh(&String::from_iter(moves));
    }
}

impl Namespace {
    pub fn loopback_only() -> Self {
        Self::hold(Command::new("unshare").args(["--user", "--map-root-user", "--net"]))
    }

    fn hold(unshare: &mut Command) -> Self {
        unshare.args(["sh", "-c", "echo; exec cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = Running::start(unshare);
        let stdout = holder.child().stdout.as_mut().unwrap();
        stdout.read_exact(&mut [0]).expect("this system must allow user and network namespaces");
        let namespace = Self(holder);
        namespace.sh("ip link set lo up");
        namespace
    }

    fn nsenter_args(&self) -> String {
        format!("--target {} --user --net --preserve-credentials --", self.0.id())
    }

    pub fn enter(&self) -> Command {
        let mut command = Command::new("nsenter");
        command.args(self.nsenter_args().split(' '));
        command
    }

    /// `wd` in this namespace and in `dir`. `args` is split at spaces.
    pub fn wd(&self, dir: &Sandbox, args: &str) -> Command {
        let mut command = dir.command("nsenter", &self.nsenter_args());
        command.arg(WD).args(args.split_whitespace());
        command
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut command = self.enter();
        command.args(["sh", "-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")]);
        run(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()), b"")
            .prints()
    }

    /// Drops arriving packets at random, by nftables, since many kernels lack netem.
    pub fn lose_packets(&self, percent: u8) {
        self.sh(&format!(
            "nft 'add table ip loss
                  add chain ip loss arrivals {{ type filter hook input priority 0; }}
                  add rule ip loss arrivals iif eth0 numgen random mod 100 < {percent} counter drop'"
        ));
    }

    pub fn lost_packets(&self) -> u64 {
        let rules = self.sh("nft list table ip loss");
        let mut words = rules.split_whitespace().skip_while(|&word| word != "packets");
        words.nth(1).expect(&rules).parse().unwrap()
    }
}
