//! A group on sixteen hosts. The test reads what each member logs, and so makes no call.

use std::{
    fs::File,
    io::Write,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;

use crate::{
    namespaces::Lan,
    running::{Running, wait_until},
    sandbox::{Sandbox, run, text},
};

const SIZE: usize = 16;

struct Hosts {
    lan: Lan,
    sandbox: Sandbox,
}

fn uri(member: usize) -> String {
    format!("tcp://{}:7000", Lan::address(member))
}

impl Hosts {
    fn serve(&self, member: usize, seed: Option<usize>) -> Running {
        let join = seed.map(|seed| format!("--join {}", uri(seed))).unwrap_or_default();
        // Every interface of its namespace, so that it has to find its own name.
        let args = format!("serve tcp://0.0.0.0:7000 -v -p 1 --key-file key {join}");
        let log = File::create(self.sandbox.path(format!("{member}.log"))).unwrap();
        let mut command = self.lan.hosts[member].wd(&self.sandbox, &args);
        let mut server = Running::start(command.env("D_LOG_MASK", "swim=INFO").stderr(log));
        wait_until("it has joined", || {
            assert!(server.child().try_wait().unwrap().is_none(), "{}", self.log(member));
            self.log(member).contains("listening at")
        });
        server
    }

    fn log(&self, member: usize) -> String {
        String::from_utf8(self.sandbox.read(format!("{member}.log"))).unwrap()
    }

    /// The states that `observer` has seen `subject` in, in order.
    fn history(&self, observer: usize, subject: usize) -> Vec<String> {
        let (log, start) = (self.log(observer), format!("member {}: ", uri(subject)));
        log.lines().filter_map(|line| Some(line.split_once(&start)?.1.into())).collect()
    }

    /// Waits until all `observers` hold all other `subjects` to be `state`, and prints the time.
    #[track_caller]
    fn agree(&self, event: &str, observers: Range<usize>, subjects: Range<usize>, state: &str) {
        let began = Instant::now();
        wait_until(event, || {
            thread::sleep(Duration::from_millis(50));
            observers.clone().all(|observer| {
                let mut others = subjects.clone().filter(|&subject| subject != observer);
                others.all(|it| self.history(observer, it).last().is_some_and(|last| last == state))
            })
        });
        println!("{event} after {:.1} s", began.elapsed().as_secs_f64());
    }

    #[track_caller]
    fn assert_no_death_among(&self, members: Range<usize>) {
        for (observer, subject) in
            members.clone().flat_map(|a| members.clone().map(move |b| (a, b)))
        {
            let history = self.history(observer, subject);
            assert!(!history.contains(&"dead".into()), "{observer} of {subject}: {history:?}");
        }
    }
}

/// Ends the load, also if the test fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs user namespaces, iproute2 and libfabric"]
fn sixteen_members_survive_a_kill_a_stop_and_a_partition_in_namespaces() {
    let hosts = Hosts { lan: Lan::new(SIZE as u8), sandbox: Sandbox::new() };
    hosts.sandbox.write_key("key", [1; 32]);
    let mut servers =
        Vec::from_iter((0..SIZE).map(|it| hosts.serve(it, (it > 0).then_some(it / 2))));
    hosts.agree("all knew all", 0..SIZE, 0..SIZE, "alive");

    // One stream keeps the machine busy throughout, and must lose nothing.
    let args =
        format!("compress -9 --engine hardware --stats --key-file key --remote group:{}", uri(0));
    let mut command = hosts.lan.hosts[0].wd(&hosts.sandbox, &args);
    command.stdout(File::create(hosts.sandbox.path("out.gz")).unwrap());
    let mut client =
        Running::start(command.stderr(File::create(hosts.sandbox.path("stats")).unwrap()));
    let (chunk, is_over, mut given) = (text(512 << 10), AtomicBool::new(false), 0);
    thread::scope(|scope| {
        let _end = SetOnDrop(&is_over);
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                // If the client has died, its status and stderr say why.
                if client.child().stdin.as_mut().unwrap().write_all(&chunk).is_err() {
                    break;
                }
                given += chunk.len();
            }
        });
        thread::sleep(Duration::from_secs(10));
        hosts.assert_no_death_among(0..SIZE);

        servers.pop();
        hosts.agree("all knew of the kill", 0..15, 15..16, "dead");
        servers.push(hosts.serve(15, Some(3)));
        hosts.agree("all knew of the restart", 0..SIZE, 0..SIZE, "alive");

        servers[14].signal(Signal::SIGSTOP);
        hosts.agree("all knew of the stop", 0..14, 14..15, "dead");
        servers[14].signal(Signal::SIGCONT);
        hosts.agree("all knew that it ran again", 0..SIZE, 0..SIZE, "alive");
        hosts.assert_no_death_among(0..14);

        hosts.lan.partition(8..SIZE);
        hosts.agree("one half knew of the partition", 0..8, 8..SIZE, "dead");
        hosts.agree("then the other half knew", 8..SIZE, 0..8, "dead");
        hosts.lan.heal(8..SIZE);
        hosts.agree("the partition had healed", 0..SIZE, 0..SIZE, "alive");
        hosts.assert_no_death_among(0..8);
        hosts.assert_no_death_among(8..14);
    });
    client.end_input();
    let status = client.finish().0.status;
    let stats = String::from_utf8(hosts.sandbox.read("stats")).unwrap();
    assert!(status.success(), "{stats}");
    assert!((0..SIZE).all(|it| stats.contains(&format!("server={} ", uri(it)))), "{stats}");
    let length = hosts.sandbox.sh("$WD decompress < out.gz > /dev/null; $WD compress -l out.gz");
    assert!(length.prints().contains(&format!(" {given} ")));

    let args = format!("ctl members {} --key-file key", uri(9));
    let listed = run(&mut hosts.lan.hosts[0].wd(&hosts.sandbox, &args), b"").prints();
    assert_eq!(listed.lines().filter(|line| !line.ends_with("dead")).count(), SIZE, "{listed}");
}
