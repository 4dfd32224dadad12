//! The unchanged binary on a C model of the device and the kernel, loaded by `LD_PRELOAD`.

use std::{env, fs, path::PathBuf};

use serde_json::Value;

use crate::sandbox::{Finished, Sandbox, WD, run};

/// A machine with modelled devices.
struct Machine {
    sandbox: Sandbox,
    options: Vec<(&'static str, String)>,
}

fn path_in(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

/// Every sample file, in the order of their names.
fn corpus() -> Vec<Vec<u8>> {
    let entries = fs::read_dir(path_in("WD_CORPUS")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    assert!(!paths.is_empty());
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

impl Machine {
    /// `nodes` has each device's NUMA node.
    fn new(api: u32, depth: u32, nodes: &str) -> Self {
        Self::with_queues(api, depth, nodes, 64)
    }

    fn with_queues(api: u32, depth: u32, nodes: &str, queues: u32) -> Self {
        let sandbox = Sandbox::new();
        let mut script = sandbox.command("sh", "");
        script.arg(path_in("WD_QM_FIXTURE_SCRIPT")).arg(sandbox.path("machine"));
        script.env("API", api.to_string()).env("DEPTH", depth.to_string()).env("DEVS", nodes);
        run(script.env("QUEUES", queues.to_string()), b"").succeeds();
        Self { sandbox, options: Vec::new() }.with("QM_MODEL_WHOLE_WORDS", 1)
    }

    /// Sets an option of the model, such as `QM_MODEL_RESET_AFTER`.
    fn with(mut self, option: &'static str, value: u64) -> Self {
        self.options.push((option, value.to_string()));
        self
    }

    /// Runs `wd`, and asserts that it broke no rule.
    #[track_caller]
    fn wd(&self, args: &str, input: &[u8]) -> Finished {
        // The watchdog itself runs without the model.
        let mut command = self.sandbox.command("timeout", "300 env");
        command.arg(format!("LD_PRELOAD={}", path_in("WD_QM_MODEL").display()));
        command.arg(WD).args(args.split_whitespace()).env("QM_MODEL_STATS", "1");
        command.env("QM_MODEL_ROOT", self.sandbox.path("machine"));
        let finished = run(command.envs(self.options.clone()), input);
        assert_eq!(count(&finished, "qm_model:", "violations"), Some(0), "{}", finished.stderr());
        finished
    }

    /// Also asserts that it succeeded and that the devices did all the work. Gives stdout.
    #[track_caller]
    fn on_hardware(&self, args: &str, input: &[u8]) -> Vec<u8> {
        let finished = self.wd(&format!("{args} --engine hardware --stats"), input);
        let stderr = finished.stderr();
        assert!(count(&finished, "qm_model:", "sqes") > Some(0), "{stderr}");
        assert!(count(&finished, "engine=hisi_zip", "requests") > Some(0), "{stderr}");
        assert_eq!(count(&finished, "engine=cpu", "requests").unwrap_or(0), 0, "{stderr}");
        finished.exits(0, "")
    }

    /// The stock gzip, with no model.
    fn gzip(&self, args: &str, input: &[u8]) -> Vec<u8> {
        run(&mut self.sandbox.command("gzip", args), input).succeeds()
    }

    /// Takes the corpus there and back, as separate files in one run each way.
    fn assert_round_trips(&self) {
        let corpus = corpus();
        let names: Vec<_> = (0..corpus.len()).map(|number| format!("file{number}")).collect();
        names.iter().zip(&corpus).for_each(|(name, data)| self.sandbox.write(name, data));
        let packed = self.on_hardware(&format!("compress -c {}", names.join(" ")), b"");
        assert!(self.gzip("-dc", &packed) == corpus.concat());
        assert!(self.on_hardware("decompress", &packed) == corpus.concat());
    }
}

/// The value of `key` on the line of stderr that starts with `first_word`.
fn count(finished: &Finished, first_word: &str, key: &str) -> Option<u64> {
    let stderr = finished.stderr();
    let lines = stderr.lines().filter(|line| line.split(' ').next() == Some(first_word));
    let mut words = lines.flat_map(str::split_whitespace);
    words.find_map(|word| word.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
}

fn assert_round_trips_on(api: u32) {
    for (depth, nodes) in [(16, "0"), (1024, "0"), (16, "0 0 1"), (1024, "0 1 -1")] {
        Machine::new(api, depth, nodes).assert_round_trips();
    }
}

#[test]
#[ignore = "needs the LD_PRELOAD model, the sample data and gzip"]
fn the_corpus_round_trips_on_v2() {
    assert_round_trips_on(2);
}

#[test]
#[ignore = "needs the LD_PRELOAD model, the sample data and gzip"]
fn the_corpus_round_trips_on_v3() {
    assert_round_trips_on(3);
}

#[test]
#[ignore = "needs the LD_PRELOAD model, the sample data and gzip"]
fn a_stateless_inflate_may_end_with_the_other_status_or_without_the_last_block_bit() {
    for (api, option) in [
        (2, "QM_MODEL_STATELESS_END"),
        (3, "QM_MODEL_STATELESS_END"),
        (3, "QM_MODEL_NO_LAST_BLOCK"),
    ] {
        let machine = Machine::new(api, 16, "0").with(option, 1);
        machine.assert_round_trips();
        // Files are decoded as streams. The check also decodes in single descriptors.
        machine.wd("devices --check", b"").exits(0, "");
    }
}

#[test]
#[ignore = "needs the LD_PRELOAD model, the sample data and gzip"]
fn a_file_over_the_descriptor_limit_goes_to_and_from_gzip() {
    let data = corpus().concat();
    assert!(data.len() > 8 << 20);
    for api in [2, 3] {
        let machine = Machine::new(api, 16, "0 1");
        assert!(machine.gzip("-dc", &machine.on_hardware("compress", &data)) == data);
        machine.sandbox.write("named", &data);
        let theirs = machine.gzip("-1c named", b"");
        assert_eq!(&theirs[10..16], b"named\0");
        assert!(machine.on_hardware("decompress", &theirs) == data);
    }
}

#[test]
#[ignore = "needs the LD_PRELOAD model"]
fn the_check_passes_on_a_sound_device_and_fails_on_one_that_resets() {
    let check = |machine: Machine, code| {
        let output = machine.wd("devices --check --json", b"").exits(code, "");
        serde_json::from_slice::<Value>(&output).unwrap()
    };
    let sound = check(Machine::new(3, 1024, "0"), 0);
    assert_eq!(sound["passed"], true);
    let checks = sound["devices"][0]["checks"].as_array().unwrap();
    assert_eq!(checks.iter().filter(|check| check["mb_per_s"].is_number()).count(), 6);

    let faulty = check(Machine::new(2, 16, "0").with("QM_MODEL_RESET_AFTER", 3), 1);
    let checks = faulty["devices"][0]["checks"].as_array().unwrap();
    assert!(checks.iter().any(|it| it["cause"].as_str().is_some_and(|it| it.contains("reset"))));
}

/// The total of a `--stats` key for the device's driver.
fn device_count(finished: &Finished, key: &str) -> u64 {
    count(finished, "engine=hisi_zip", key).unwrap_or(0)
}

#[test]
#[ignore = "needs the LD_PRELOAD model, the sample data and gzip"]
fn compression_rides_through_a_reset_or_a_hang_and_stats_tell() {
    let data = corpus().concat();
    for fault in ["QM_MODEL_RESET_AFTER", "QM_MODEL_HANG_AFTER"] {
        let machine = Machine::new(3, 16, "0").with(fault, 1);
        let finished = machine.wd("compress -p 1 --stats", &data);
        for key in ["resets", "fallbacks_lost"] {
            assert!(device_count(&finished, key) > 0, "{fault}: {}", finished.stderr());
        }
        assert!(machine.gzip("-dc", &finished.exits(0, "out of service")) == data);
    }
}

#[test]
#[ignore = "needs the LD_PRELOAD model, the sample data and gzip"]
fn hardware_alone_carries_on_after_a_reset() {
    let data = corpus().concat();
    let machine = Machine::new(3, 16, "0").with("QM_MODEL_RESET_AFTER", 3);
    let finished = machine.wd("compress --engine hardware --stats", &data);
    assert!(device_count(&finished, "resets") > 0, "{}", finished.stderr());
    assert_eq!(count(&finished, "engine=cpu", "requests").unwrap_or(0), 0);
    assert!(machine.gzip("-dc", &finished.exits(0, "reset")) == data);
}

#[test]
#[ignore = "needs the LD_PRELOAD model and the sample data"]
fn a_hang_with_hardware_alone_is_an_error_that_keeps_the_source() {
    let (data, machine) = (corpus().concat(), Machine::new(3, 16, "0"));
    let machine = machine.with("QM_MODEL_HANG_AFTER", 3);
    machine.sandbox.write("data", &data);
    let finished = machine.wd("compress --engine hardware --stats data", b"");
    assert!(device_count(&finished, "resets") > 0, "{}", finished.stderr());
    finished.exits(1, "the device stopped answering");
    assert_eq!(machine.sandbox.names(), ["data", "machine"]);
    assert!(machine.sandbox.read("data") == data);
}

#[test]
#[ignore = "needs the LD_PRELOAD model, the sample data and gzip"]
fn a_flipped_bit_or_a_false_lack_of_room_changes_nothing() {
    let data = corpus().concat();
    for (fault, counted_as) in [
        ("QM_MODEL_FLIP_AFTER", "fallbacks_wrong_output"),
        ("QM_MODEL_FAIL_AFTER", "fallbacks_declined"),
    ] {
        for (engine, len) in [("auto", 5000), ("auto", 3_000_000), ("hardware", 3_000_000)] {
            let machine = Machine::new(3, 16, "0").with(fault, 0);
            let finished = machine.wd(&format!("compress --engine {engine} --stats"), &data[..len]);
            assert_eq!(count(&finished, "engine=hisi_zip", counted_as), Some(1), "{fault} {len}");
            assert!(machine.gzip("-dc", &finished.exits(0, "")) == data[..len]);
        }
    }
}

#[test]
#[ignore = "needs the LD_PRELOAD model, the sample data and gzip"]
fn one_free_queue_is_enough() {
    let machine = Machine::with_queues(3, 1024, "0", 1).with("QM_MODEL_SHARED", 1);
    machine.assert_round_trips();
    machine.wd("devices --check", b"").exits(0, "");
}

#[test]
#[ignore = "needs the LD_PRELOAD model"]
fn a_program_that_waits_for_input_leaves_the_only_queue_to_others() {
    let machine = Machine::with_queues(3, 16, "0", 1);
    let script = format!(
        "on_model() {{ QM_MODEL_ROOT=$PWD/machine QM_MODEL_SHARED=1 LD_PRELOAD={} $WD \"$@\"; }}
        seq 500000 > data; mkfifo zstd gzip
        on_model compress --format zstd < zstd > /dev/null & exec 3> zstd
        on_model compress --engine hardware < gzip > first.gz 3>&- & exec 4> gzip
        cat data >&3; cat data >&4
        on_model compress --engine hardware -k data
        cat data >&4; exec 3>&- 4>&-; wait $!
        $WD decompress -c data.gz | cmp - data; cat data data > twice
        $WD decompress -c first.gz | cmp - twice",
        path_in("WD_QM_MODEL").display()
    );
    machine.sandbox.sh(&format!("set -e; {script}")).succeeds();
}
