use std::{collections::BTreeMap, io};

use wd_core::{
    copy::Task,
    driver::Driver,
    idxd::{QueueFile, System},
    sum::Algorithm::Crc32c,
};
use wd_driver_idxd::{Description, Dsa, DsaSum, Obstacle, devices};
use wd_driver_sim::{IdxdModel, IdxdSim};

use crate::rig::sim;

/// A model DSA with some attributes replaced, whose node may refuse.
#[derive(Clone, Debug)]
struct Edited {
    sim: IdxdSim,
    attributes: BTreeMap<String, String>,
    errno: Option<i32>,
}

fn edited(attributes: &[(&str, &str)]) -> Edited {
    let entry = |&(path, text): &(&str, &str)| (format!("bus/dsa/devices/{path}"), text.to_owned());
    Edited {
        sim: sim(IdxdModel::dsa()),
        attributes: attributes.iter().map(entry).collect(),
        errno: None,
    }
}

impl System for Edited {
    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        self.sim.list(directory)
    }
    fn read(&self, attribute: &str) -> io::Result<String> {
        self.attributes.get(attribute).cloned().map_or_else(|| self.sim.read(attribute), Ok)
    }
    fn open(&self, node: &str) -> io::Result<Box<dyn QueueFile>> {
        self.errno.map_or_else(|| self.sim.open(node), |it| Err(io::Error::from_raw_os_error(it)))
    }
    fn is_simulated(&self) -> bool {
        true
    }
}

fn describe(attributes: &[(&str, &str)]) -> Result<Description, Obstacle> {
    devices(&edited(attributes)).remove(0)
}

#[test]
fn op_cap_is_read_in_the_formats_of_old_and_new_kernels() {
    for text in [
        "0x10012 0x0 0x0 0xff",
        "ffffffff,00000000,00000000,00000000,00000000,00000000,00000000,00010012",
    ] {
        let device = describe(&[("dsa0/op_cap", text)]).unwrap();
        assert_eq!((device.algorithms(), device.queues[0].max_batch), (vec!["fill", "crc32c"], 32));
    }
    let device =
        describe(&[("dsa0/numa_node", "-1"), ("dsa0/state", "Enabled"), ("dsa0/version", "0X200")])
            .unwrap();
    assert_eq!((device.node, device.version), (None, 0x200));
}

#[test]
fn a_queue_s_own_mask_limits_what_the_device_accepts() {
    let system = edited(&[("wq0.0/op_config", "00000000,00000008")]);
    let device = Dsa::on(system.clone()).probe().remove(0).unwrap();
    let tasks = [Task::COPY, Task::fill(0), Task::COPY.with_checksum(Crc32c)];
    assert_eq!(
        tasks.map(|task| device.capabilities().accepts(&(), task).is_some()),
        [true, false, false]
    );
    assert!(DsaSum::on(system).probe().is_empty());
}

#[test]
fn a_bad_attribute_is_named() {
    let bad = [
        ("wq0.0/size", "0", "wq0.0/size is \"0\""),
        ("wq0.0/mode", "both", "wq0.0/mode is \"both\""),
        ("wq0.0/max_transfer_size", "2048", "max_transfer_size under 4096"),
        ("wq0.0/op_config", "0,1", "allows none of the operations"),
        ("dsa0/gen_cap", "", "dsa0/gen_cap is \"\""),
    ];
    for (path, text, cause) in bad {
        let obstacle = describe(&[(path, text)]).unwrap_err();
        assert!(obstacle.cause.contains(cause), "{obstacle}");
    }
}

#[test]
fn each_refusal_of_the_node_has_its_remedy() {
    let refusals = [
        (libc::EACCES, "give it to a group"),
        (libc::ENOENT, "in a container, pass it in with `--device /dev/dsa/wq0.0`"),
        (libc::EPERM, "device cgroup"),
        (libc::EBUSY, "--mode=shared"),
        (libc::ENXIO, "read dmesg"),
    ];
    for (errno, part) in refusals {
        let system = Edited { errno: Some(errno), ..edited(&[]) };
        let obstacle = devices(&system).remove(0).unwrap().try_queues(&system).unwrap_err();
        assert!(obstacle.to_string().contains(part), "{obstacle}");
        assert_eq!(
            (obstacle.is_busy(), obstacle.commands.is_empty()),
            (errno == libc::EBUSY, errno != libc::EACCES)
        );
    }
}
