//! A device's attributes, as Linux 6.12 shows them.

use std::collections::BTreeMap;

use super::model::{IdxdModel, Kind, QUEUE_SPACE};

const ENGINES: usize = 4;
/// Block on fault, overlapping copies, cache control, transfers of 2 GiB and batches of 1024.
const GEN_CAP: u64 = 0b111 | 31 << 16 | 10 << 21;
/// IAA's own bits: it decompresses, and it compresses.
const IAA_GEN_CAP: u64 = 1 << 40 | 1 << 45;

pub(super) fn attributes(number: usize, model: &IdxdModel) -> BTreeMap<String, String> {
    let (name, mut all) = (format!("{}{number}", model.kind.prefix()), BTreeMap::new());
    // The bus has links to the parts, which lie in the device's own directory.
    let mut add = |entry: &str, attributes: &[(&str, &dyn ToString)]| {
        let nested = (entry != name).then(|| format!("{name}/{entry}"));
        for directory in [Some(entry), nested.as_deref()].into_iter().flatten() {
            for (attribute, value) in attributes {
                all.insert(format!("bus/dsa/devices/{directory}/{attribute}"), value.to_string());
            }
        }
    };
    let offered = model.kind.opcodes().iter().filter(|&&opcode| opcode != 1 || model.max_batch > 0);
    let mask = offered.fold(0_u128, |mask, opcode| mask | 1 << opcode);
    let word = |index: u32| format!("{:08x}", mask.checked_shr(32 * index).unwrap_or(0) as u32);
    let op_cap = Vec::from_iter((0..8).rev().map(word)).join(",");
    let gen_cap = GEN_CAP | if model.kind == Kind::Iaa { IAA_GEN_CAP } else { 0 };
    add(
        &name,
        &[
            ("state", &"enabled"),
            ("pasid_enabled", &1),
            ("numa_node", &model.node),
            ("version", &"0x100"),
            ("op_cap", &op_cap),
            ("gen_cap", &format!("{gen_cap:#x}")),
            ("configurable", &1),
            ("clients", &0),
            ("cmd_status", &"0x0"),
            ("cdev_major", &240),
            ("errors", &["00000000"; 8].join(",")),
            ("max_groups", &1),
            ("max_engines", &ENGINES),
            ("max_work_queues", &model.queues().len()),
            ("max_work_queues_size", &QUEUE_SPACE),
            ("max_transfer_size", &(1_u32 << 31)),
            ("max_batch_size", &1024),
            ("max_read_buffers", &96),
            ("read_buffer_limit", &0),
        ],
    );
    let queues =
        Vec::from_iter((0..model.queues().len()).map(|index| format!("wq{number}.{index}")));
    for (index, (queue, entry)) in model.queues().iter().zip(&queues).enumerate() {
        add(
            entry,
            &[
                ("state", &"enabled"),
                ("type", &"user"),
                ("name", &"model"),
                ("driver_name", &"user"),
                ("mode", &if queue.is_shared { "shared" } else { "dedicated" }),
                ("size", &queue.size),
                ("threshold", &if queue.is_shared { queue.size } else { 0 }),
                ("max_transfer_size", &model.max_transfer),
                ("max_batch_size", &model.max_batch),
                ("block_on_fault", &u8::from(model.block_on_fault)),
                ("group_id", &0),
                ("priority", &10),
                ("clients", &0),
                ("cdev_minor", &index),
                ("ats_disable", &0),
            ],
        );
    }
    let engines = Vec::from_iter((0..ENGINES).map(|index| format!("engine{number}.{index}")));
    engines.iter().for_each(|engine| add(engine, &[("group_id", &0)]));
    add(
        &format!("group{number}.0"),
        &[
            ("engines", &engines.join(" ")),
            ("work_queues", &queues.join(" ")),
            ("read_buffers_allowed", &96),
            ("read_buffers_reserved", &0),
            ("use_read_buffer_limit", &0),
            ("traffic_class_a", &1),
            ("traffic_class_b", &1),
        ],
    );
    all.insert("module/idxd/parameters/sva".into(), "Y".into());
    all.extend(["idxd", "user"].map(|it| (format!("bus/dsa/drivers/{it}/bind"), String::new())));
    all
}
