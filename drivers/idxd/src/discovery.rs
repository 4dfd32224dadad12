//! Reading `bus/dsa/devices` in sysfs.

use std::{io, str::FromStr};

use wd_core::idxd::System;

use crate::{Description, Kind, Obstacle, QueueDescription, layout::opcode, setup};

const BUS: &str = "bus/dsa/devices";
const INTEL: &str = "0x8086";
const PCI_IDS: [(Kind, &str); 5] = [
    (Kind::Dsa, "0x0b25"),
    (Kind::Dsa, "0x11fb"),
    (Kind::Dsa, "0x1212"),
    (Kind::Iaa, "0x0cfe"),
    (Kind::Iaa, "0x1216"),
];
/// IAA's tables must fit in one transfer, and anything shorter is not worth a descriptor.
const MIN_TRANSFER: u32 = 4096;
const GEN_CAP_CACHE_CONTROL: u64 = 1 << 2;

/// Every DSA and IAA, by number. One that has no work queue for programs is an [`Obstacle`]. It opens nothing.
pub fn devices(system: &dyn System) -> Vec<Result<Description, Obstacle>> {
    let mut names = match system.list(BUS) {
        Ok(names) => names,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Vec::new(),
        Err(error) => {
            let cause = format!("cannot list /sys/{BUS}: {error}");
            return vec![Err(Obstacle::new("idxd", cause, "let this user read sysfs"))];
        }
    };
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    let mut found = Vec::from_iter(names.iter().filter_map(|name| Some((Kind::of(name)?, name))));
    found.sort_by_key(|((_, number), _)| *number);
    let describe = |((kind, number), name): (_, &String)| {
        let parts = |prefix: &str| {
            let prefix = format!("{prefix}{number}.");
            let is_part = |name: &&String| {
                name.strip_prefix(&prefix).is_some_and(|index| index.parse::<u8>().is_ok())
            };
            names
                .iter()
                .filter(is_part)
                .map(|part| Entry { system, device: name, name: part })
                .collect()
        };
        let entry = Entry { system, device: name, name };
        ListedDevice { entry, kind, queues: parts("wq"), engines: parts("engine") }.describe()
    };
    found.into_iter().map(describe).collect()
}

/// Why [`devices`] lists no device of `kind`, or with `None` none at all. Ask only then.
pub fn absence(system: &dyn System, kind: Option<Kind>) -> Obstacle {
    let name = |kind| match kind {
        Kind::Dsa => "DSA",
        Kind::Iaa => "IAA",
    };
    let identify = |address: String| {
        let id = |name| system.read(&format!("bus/pci/devices/{address}/{name}")).ok();
        let device = id("vendor").filter(|vendor| vendor == INTEL).and_then(|_| id("device"))?;
        let (found, _) = PCI_IDS.into_iter().find(|&(_, id)| id == device)?;
        kind.is_none_or(|kind| kind == found).then(|| (address, name(found)))
    };
    let addresses = system.list("bus/pci/devices").unwrap_or_default();
    let Some((address, what)) = addresses.into_iter().filter_map(identify).min() else {
        let what = kind.map_or("DSA or IAA", name);
        let remedy = "Xeons have them since Sapphire Rapids, but a virtual machine seldom gets one";
        return Obstacle::new("idxd", format!("the PCI bus has no {what}"), remedy);
    };
    if system.list("module/idxd").is_err() {
        let cause =
            format!("the {what} at {address} has no driver, since the idxd module is not loaded");
        return Obstacle::new("idxd", cause, "run `modprobe idxd`, which needs CONFIG_INTEL_IDXD");
    }
    let cause = format!("the idxd module does not drive the {what} at {address}");
    Obstacle::new(
        "idxd",
        cause,
        format!("read dmesg, and see what has it with `lspci -ks {address}`"),
    )
}

/// Whether the work queue of this name is still there and enabled.
pub(crate) fn is_enabled(system: &dyn System, queue: &str) -> bool {
    Entry { system, device: queue, name: queue }.is("state", "enabled")
}

/// The directory of a device, or of one of its work queues or engines.
pub(crate) struct Entry<'a> {
    system: &'a dyn System,
    device: &'a str,
    pub(crate) name: &'a str,
}

pub(crate) struct ListedDevice<'a> {
    pub(crate) entry: Entry<'a>,
    kind: Kind,
    pub(crate) queues: Vec<Entry<'a>>,
    pub(crate) engines: Vec<Entry<'a>>,
}

impl ListedDevice<'_> {
    fn describe(&self) -> Result<Description, Obstacle> {
        let device = &self.entry;
        let obstacle = |cause, remedy| Err(Obstacle::new(device.name, cause, remedy));
        if device.text("state")?.eq_ignore_ascii_case("halted") {
            return obstacle(
                "it has halted after an error",
                "read dmesg, reload the idxd module, and configure the device again",
            );
        }
        if device.number::<u32>("pasid_enabled")? == 0 {
            return obstacle(
                "the IOMMU is off or not in scalable mode, so the device cannot reach a program's memory",
                "turn VT-d on in the firmware, and boot a kernel that has CONFIG_INTEL_IOMMU_SVM with \
                 `intel_iommu=on,sm_on`",
            );
        }
        let opcodes = device.opcodes("op_cap")?;
        let (mut queues, mut passed_over) = (Vec::new(), Vec::new());
        for entry in
            self.queues.iter().filter(|it| it.is("state", "enabled") && it.is("type", "user"))
        {
            match self.describe_queue(entry, opcodes) {
                Ok(queue) => queues.push(queue),
                Err(obstacle) => passed_over.push(obstacle),
            }
        }
        if queues.is_empty() {
            return Err(setup::no_queue(self, passed_over));
        }
        queues.sort_by_key(|queue| !queue.is_shared);
        Ok(Description {
            name: device.name.into(),
            kind: self.kind,
            version: device.parse("version", |text| hex(text)?.try_into().ok())?,
            node: device.number::<i32>("numa_node")?.try_into().ok(),
            queues,
            has_cache_control: device.parse("gen_cap", hex)? & GEN_CAP_CACHE_CONTROL != 0,
        })
    }

    fn describe_queue(
        &self,
        entry: &Entry<'_>,
        offered: u128,
    ) -> Result<QueueDescription, Obstacle> {
        // Older kernels, and devices of the first generation, have no `op_config`.
        let opcodes =
            offered & if entry.has("op_config") { entry.opcodes("op_config")? } else { !0 };
        let takes_batches = self.kind == Kind::Dsa && opcodes >> opcode::BATCH & 1 == 1;
        let queue = QueueDescription {
            name: entry.name.into(),
            is_shared: entry.parse("mode", |mode| {
                let is = |name| mode.eq_ignore_ascii_case(name);
                (is("shared") || is("dedicated")).then(|| is("shared"))
            })?,
            size: entry.parse("size", |text| text.parse().ok().filter(|&size| size > 0))?,
            max_transfer: entry.number::<u64>("max_transfer_size")?.min(1 << 31) as u32,
            max_batch: if takes_batches { entry.number("max_batch_size")? } else { 0 },
            blocks_on_fault: entry.is("block_on_fault", "1") && !entry.is("prs_disable", "1"),
            opcodes,
        };
        let flaw = if entry.text("name")?.starts_with("dpdk_") {
            "is named for DPDK"
        } else if queue.max_transfer < MIN_TRANSFER {
            "has a max_transfer_size under 4096"
        } else if !self.kind.operations().iter().any(|&(opcode, _)| queue.allows(opcode)) {
            "allows none of the operations that wd uses"
        } else {
            return Ok(queue);
        };
        Err(Obstacle::new(entry.device, format!("{} {flaw}", entry.name), ""))
    }
}

impl Entry<'_> {
    fn read(&self, attribute: &str) -> io::Result<String> {
        self.system.read(&format!("{BUS}/{}/{attribute}", self.name))
    }

    pub(crate) fn has(&self, attribute: &str) -> bool {
        self.read(attribute).is_ok()
    }

    pub(crate) fn is(&self, attribute: &str, value: &str) -> bool {
        self.read(attribute).is_ok_and(|text| text.eq_ignore_ascii_case(value))
    }

    pub(crate) fn text(&self, attribute: &str) -> Result<String, Obstacle> {
        self.read(attribute)
            .map_err(|error| self.flawed(attribute, &format!("cannot be read: {error}")))
    }

    pub(crate) fn number<T: FromStr>(&self, attribute: &str) -> Result<T, Obstacle> {
        self.parse(attribute, |text| text.parse().ok())
    }

    fn parse<T>(&self, attribute: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, Obstacle> {
        let text = self.text(attribute)?;
        let start = || String::from_iter(text.chars().take(32));
        parse(&text).ok_or_else(|| {
            self.flawed(attribute, &format!("is {:?}, which makes no sense", start()))
        })
    }

    /// The lowest 128 bits of a mask. Since Linux 6.1 it is words of 32 bits with commas between, the
    /// highest first. Before that it was words of 64 bits with spaces between, the lowest first.
    fn opcodes(&self, attribute: &str) -> Result<u128, Obstacle> {
        fn join<'a>(highest_first: impl Iterator<Item = &'a str>, bits: u32) -> Option<u128> {
            highest_first
                .map(hex)
                .try_fold(0, |mask: u128, word| Some(mask << bits | u128::from(word?)))
        }
        self.parse(attribute, |text| match text.contains(',') {
            true => join(text.split(','), 32),
            false => join(text.split_whitespace().rev(), 64),
        })
    }

    fn flawed(&self, attribute: &str, flaw: &str) -> Obstacle {
        let cause = format!("attribute {}/{attribute} {flaw}", self.name);
        Obstacle::new(
            self.device,
            cause,
            format!("look at /sys/{BUS}/{}, and read dmesg", self.name),
        )
    }
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().to_ascii_lowercase().trim_start_matches("0x"), 16).ok()
}
