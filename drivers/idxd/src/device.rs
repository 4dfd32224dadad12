//! What a DSA and an IAA have in common as devices of an engine.

use std::sync::Arc;

use wd_core::{
    Result,
    driver::{DeviceClass, DeviceInfo},
    idxd::System,
};

use crate::{Description, Kind, devices};

pub(crate) struct IdxdDevice {
    pub(crate) system: Arc<dyn System>,
    pub(crate) description: Description,
}

impl IdxdDevice {
    /// The devices of `kind`, each with only those work queues that allow one of `opcodes`: the first
    /// that any allows.
    pub(crate) fn all(system: &Arc<dyn System>, kind: Kind, opcodes: &[u8]) -> Vec<Result<Self>> {
        let found = devices(&**system).into_iter().filter_map(|device| match device {
            Ok(mut description) if description.kind == kind => {
                let queues = &mut description.queues;
                let &opcode =
                    opcodes.iter().find(|&&it| queues.iter().any(|queue| queue.allows(it)))?;
                queues.retain(|queue| queue.allows(opcode));
                Some(Ok(Self { system: system.clone(), description }))
            }
            Err(obstacle) if Kind::of(&obstacle.name).is_none_or(|(its, _)| its == kind) => {
                Some(Err(obstacle.into()))
            }
            _ => None,
        });
        found.collect()
    }

    pub(crate) fn info(&self) -> DeviceInfo {
        let Description { kind, name, node, .. } = &self.description;
        let mut info = DeviceInfo::new(kind.driver(), name, DeviceClass::Hardware);
        (info.node, info.is_simulated) = (*node, self.system.is_simulated());
        info
    }

    /// Whether `opcode` runs on whichever of its queues is opened.
    pub(crate) fn allows(&self, opcode: u8) -> bool {
        self.description.queues.iter().all(|queue| queue.allows(opcode))
    }

    /// The longest transfer that all its queues take.
    pub(crate) fn max_transfer(&self) -> usize {
        self.description.queues.iter().map(|queue| queue.max_transfer as usize).min().unwrap_or(0)
    }
}
