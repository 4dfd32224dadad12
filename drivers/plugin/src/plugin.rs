//! A loaded plugin, and its devices as drivers.
#![allow(unsafe_code)]

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use wd_core::{
    Error, ErrorKind, Result,
    comp::Compression,
    copy::Copying,
    driver::{Device, Driver},
    uacce::{self, Kernel, System},
};

use crate::{
    compute, library,
    operation::{AbiOperation, PluginOperation},
    queue::ForeignDevice,
    tables::{self, DeviceEntry, DeviceOps, QueueOps},
};

/// A driver in a shared object.
#[derive(Clone, Debug)]
pub struct Plugin {
    name: &'static str,
    device_entries: Arc<[DeviceEntry]>,
    system: Arc<dyn System>,
}

impl Plugin {
    /// Loads `file` and lists its devices. It is never unloaded.
    ///
    /// A plugin is native code with all of the program's rights. Name only files that you would
    /// link into it.
    ///
    /// # Errors
    /// The file is missing, is no plugin, needs a newer ABI, breaks the ABI, or fails its probe.
    /// The message names the file and the cause.
    pub fn load(file: impl AsRef<Path>) -> Result<Self> {
        let file = file.as_ref();
        // SAFETY: whoever names a plugin trusts it to keep the header's rules.
        let read = library::entry(file).and_then(|entry| unsafe { tables::read(entry) });
        let (name, device_entries) = read.map_err(|cause| {
            Error::with_message(ErrorKind::Unavailable, format!("plugin {file:?}: {cause}"))
        })?;
        log::info!("loaded {name} from {file:?}, with {} devices", device_entries.len());
        Ok(Self { name, device_entries: device_entries.into(), system: Arc::new(Kernel::new()) })
    }

    /// Loads each file once. A folder stands for the `.so` files in it, in order of name.
    pub fn load_all(paths: &[impl AsRef<Path>]) -> Result<Vec<Self>> {
        let (mut plugins, mut seen) = (Vec::new(), HashSet::new());
        for path in paths.iter().map(AsRef::as_ref) {
            let failed = |error| Error::from_io(ErrorKind::Unavailable, format!("{path:?}"), error);
            for file in files_at(path).map_err(failed)? {
                if seen.insert(fs::canonicalize(&file).unwrap_or_else(|_| file.clone())) {
                    plugins.push(Self::load(file)?);
                }
            }
        }
        Ok(plugins)
    }

    /// Looks for the uacce devices that it claims in `system`, such as a model.
    #[must_use]
    pub fn on(self, system: impl System) -> Self {
        Self { system: Arc::new(system), ..self }
    }

    /// The driver's name, as completions and statistics show it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its devices for the operation `O`.
    pub fn driver<O: PluginOperation>(&self) -> impl Driver<O> + use<O> {
        Devices(self.clone())
    }

    /// Its compression devices.
    pub fn compression(&self) -> impl Driver<Compression> + use<> {
        self.driver()
    }

    /// Its devices for copy and fill.
    pub fn copying(&self) -> impl Driver<Copying> + use<> {
        self.driver()
    }
}

fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|end| end.eq_ignore_ascii_case("so")));
    files.sort();
    Ok(files)
}

struct Devices(Plugin);

impl Devices {
    fn claim<O: AbiOperation>(
        &self,
        device_entry: &DeviceEntry,
        ops: QueueOps,
        claim: &str,
    ) -> Vec<Result<Device<O>>> {
        let system = &self.0.system;
        let mut found = system.devices();
        found.retain(|device| {
            let name = device.as_ref().map_or_else(Error::subject, |device| Some(&device.name));
            name.is_some_and(|name| name == claim || wd_core::uacce::driver_of(name) == claim)
        });
        if found.is_empty() {
            let message =
                format!("{} claims {claim}, and there is no such uacce device", self.0.name);
            found.push(Err(Error::with_message(ErrorKind::Unavailable, message)));
        }
        let make_device =
            |device| match uacce::diagnose(&**system, &device).filter(|it| !it.is_busy()) {
                Some(obstacle) => Err(obstacle.into()),
                None => {
                    let claimed = Some((system.clone(), device));
                    Ok(Device::Queue(Arc::new(ForeignDevice {
                        device_entry: device_entry.clone(),
                        ops,
                        claimed,
                    })))
                }
            };
        found.into_iter().map(|device| make_device(device?)).collect()
    }
}

impl<O: AbiOperation> Driver<O> for Devices {
    fn probe(&self) -> Vec<Result<Device<O>>> {
        let device_entries =
            self.0.device_entries.iter().filter(|device_entry| device_entry.operation == O::CODE);
        let devices = device_entries.flat_map(|device_entry| match device_entry.shape {
            DeviceOps::Compute(run) => vec![Ok(compute::device(device_entry.clone(), run))],
            DeviceOps::Queue { ops, claim: Some(claim) } => self.claim(device_entry, ops, claim),
            DeviceOps::Queue { ops, claim: None } => {
                let device =
                    ForeignDevice { device_entry: device_entry.clone(), ops, claimed: None };
                vec![Ok(Device::Queue(Arc::new(device)))]
            }
        });
        devices.collect()
    }

    fn explain_absence(&self) -> Option<Error> {
        let message = format!("the plugin {} has no device for this operation", self.0.name);
        Some(Error::with_message(ErrorKind::Unavailable, message))
    }
}
