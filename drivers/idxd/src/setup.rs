//! The `accel-config` commands that give a device a work queue for programs.

use crate::{
    Obstacle,
    discovery::{Entry, ListedDevice},
};

/// What every DSA and IAA so far has.
const USUAL_QUEUE_SPACE: u32 = 128;

/// For a device with no queue that wd can use. `passed_over` says what is wrong with each enabled one.
pub(crate) fn no_queue(device: &ListedDevice<'_>, passed_over: Vec<Obstacle>) -> Obstacle {
    let name = device.entry.name;
    let enabled = Vec::from_iter(device.queues.iter().filter(|it| it.is("state", "enabled")));
    let is_ready = |queue: &&Entry<'_>| {
        queue.is("type", "user")
            && queue.is("state", "disabled")
            && queue.number("size").is_ok_and(|size: u32| size > 0)
    };
    if let Some(queue) = device.queues.iter().find(is_ready) {
        let first = (!device.entry.is("state", "enabled")).then(|| format!("enable-device {name}"));
        let commands = first.into_iter().chain([format!("enable-wq {name}/{}", queue.name)]);
        let cause = format!("work queue {} is configured, but not enabled", queue.name);
        return Obstacle::new(name, cause, "enable it, with these commands as root")
            .with_commands(commands.map(accel_config).collect());
    }
    let replace =
        "once nothing uses the device, replace its configuration with these commands as root";
    let (cause, remedy) = if !passed_over.is_empty() {
        let causes = Vec::from_iter(passed_over.into_iter().map(|obstacle| obstacle.cause));
        (format!("no work queue suits wd: {}", causes.join(", and ")), replace.into())
    } else if enabled.is_empty() {
        ("no work queue is configured".into(), "make one, with these commands as root".into())
    } else {
        let holder = |queue: &&Entry<'_>| {
            format!("{} is {:?}", queue.name, queue.text("name").unwrap_or_default())
        };
        let holders = Vec::from_iter(enabled.iter().map(holder)).join(", ");
        let serves_zswap = enabled.iter().any(|queue| queue.is("name", "iaa_crypto"));
        let first = if serves_zswap { "move zswap and zram off deflate-iaa; " } else { "" };
        (
            format!("the kernel's own drivers hold all its work queues ({holders})"),
            format!("{first}{replace}"),
        )
    };
    Obstacle::new(name, cause, remedy).with_commands(configure(device, &enabled))
}

/// One shared queue that has all the space and all the engines. Sizes change only while the device is disabled.
fn configure(device: &ListedDevice<'_>, enabled: &[&Entry<'_>]) -> Vec<String> {
    let (entry, name) = (&device.entry, device.entry.name);
    let Some(queue) = device.queues.first() else { return Vec::new() };
    let size = entry.number("max_work_queues_size").unwrap_or(USUAL_QUEUE_SPACE);
    let driver = if queue.has("driver_name") { " --driver-name=user" } else { "" };

    let mut commands =
        Vec::from_iter(enabled.iter().map(|it| format!("disable-wq {name}/{}", it.name)));
    commands.extend(entry.is("state", "enabled").then(|| format!("disable-device {name}")));
    let engines = device.engines.iter();
    commands.extend(engines.map(|it| format!("config-engine {name}/{} --group-id=0", it.name)));
    commands.extend([
        format!(
            "config-wq {name}/{} --group-id=0 --mode=shared --wq-size={size} --threshold={size} \
             --priority=10 --type=user --name=wd{driver}",
            queue.name
        ),
        format!("enable-device {name}"),
        format!("enable-wq {name}/{}", queue.name),
    ]);
    commands.into_iter().map(accel_config).collect()
}

fn accel_config(arguments: String) -> String {
    format!("accel-config {arguments}")
}
