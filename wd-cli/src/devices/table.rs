//! The report as text.

use std::{fmt, path::Path};

use super::{
    idxd::WorkQueue,
    plugins::PluginDevice,
    report::{Advice, Device, Node, Report},
};
use crate::problem::printable;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let threads = self.cpu.threads;
        writeln!(f, "CPU engine: {threads} thread{}", if threads == 1 { "" } else { "s" })?;
        table(f, ["NODE", "CPUS", "MEMORY", "DISTANCES"], self.nodes.iter().map(node_row))?;
        if !self.devices.is_empty() {
            let header = ["DEVICE", "NODE", "API", "FREE QUEUES", "USABLE", "ALGORITHMS"];
            table(f, header, self.devices.iter().map(device_row))?;
        }
        let queues = || self.devices.iter().flat_map(|device| &device.work_queues);
        if queues().next().is_some() {
            let header = [
                "WORK QUEUE",
                "MODE",
                "SIZE",
                "MAX TRANSFER",
                "MAX BATCH",
                "BLOCK ON FAULT",
                "SUBMISSION",
            ];
            table(f, header, queues().map(queue_row))?;
        }
        if !self.plugins.devices.is_empty() {
            let header = ["PLUGIN", "DEVICE", "CLASS", "NODE", "RANK", "SIMULATED", "OPERATIONS"];
            table(f, header, self.plugins.devices.iter().map(plugin_row))?;
        }
        for cause in &self.plugins.unusable {
            writeln!(f, "\nA plugin's device is not usable\n  cause:  {}", escaped(cause))?;
        }
        // Adjacent devices with the same cause and remedy share one paragraph.
        for alike in self.devices.chunk_by(|a, b| a.advice() == b.advice()) {
            if let Some(advice) = alike[0].advice() {
                let names: Vec<_> = alike.iter().map(|device| device.name.as_str()).collect();
                write_advice(f, &names.join(", "), &advice)?;
            }
        }
        write_absences(f, &self.absence, &self.idxd_absence)
    }
}

/// No machine has both vendors' devices, so one that has either is not told about the other.
pub(super) fn write_absences(
    f: &mut fmt::Formatter<'_>,
    zip: &Option<Advice>,
    idxd: &Option<Advice>,
) -> fmt::Result {
    let Some(zip) = zip.as_ref().filter(|_| idxd.is_some() || !cfg!(target_arch = "x86_64")) else {
        return Ok(());
    };
    write_advice(f, "No ZIP accelerator", zip)?;
    idxd.iter().try_for_each(|idxd| write_advice(f, "No DSA or IAA", idxd))
}

fn queue_row(queue: &WorkQueue) -> [String; 7] {
    [
        queue.name.clone(),
        queue.mode.into(),
        queue.size.to_string(),
        queue.max_transfer.to_string(),
        queue.max_batch.to_string(),
        yes_or_no(queue.block_on_fault),
        queue.submission.clone().unwrap_or_default(),
    ]
}

fn node_row(node: &Node) -> [String; 4] {
    let distances: Vec<_> = node.distances.iter().map(u32::to_string).collect();
    [node.id.to_string(), ranges(&node.cpus), yes_or_no(node.has_memory), distances.join(" ")]
}

fn device_row(device: &Device) -> [String; 6] {
    [
        device.name.clone(),
        number(device.node),
        device.api.clone().unwrap_or_default(),
        number(device.free_queues),
        yes_or_no(device.usable),
        device.algorithms.join(","),
    ]
}

fn plugin_row(device: &PluginDevice) -> [String; 7] {
    [
        device.driver.into(),
        device.name.clone(),
        device.class.into(),
        number(device.node),
        device.rank.to_string(),
        yes_or_no(device.simulated),
        device.operations.join(","),
    ]
}

fn number(value: Option<u32>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn yes_or_no(answer: bool) -> String {
    if answer { "yes" } else { "no" }.into()
}

/// Such as `0-3,8`.
pub(super) fn ranges(cpus: &[u32]) -> String {
    let runs = cpus.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

fn table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let cell = |text: String| if text.is_empty() { "-".into() } else { escaped(&text) };
    let mut lines = vec![header.map(String::from)];
    lines.extend(rows.map(|row| row.map(cell)));
    let widths: [usize; N] = std::array::from_fn(|column| {
        // One overlong value must not stretch every line.
        lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(40)
    });
    writeln!(f)?;
    for line in lines {
        let padded = line.iter().zip(widths).map(|(text, width)| format!("{text:width$}  "));
        writeln!(f, "{}", padded.collect::<String>().trim_end())?;
    }
    Ok(())
}

pub(super) fn write_advice(
    f: &mut fmt::Formatter<'_>,
    subject: &str,
    advice: &Advice,
) -> fmt::Result {
    let [subject, cause, remedy] = [subject, &advice.cause, &advice.remedy].map(escaped);
    writeln!(f, "\n{subject}\n  cause:  {cause}\n  remedy: {remedy}")?;
    advice.commands.iter().try_for_each(|command| writeln!(f, "    {}", escaped(command)))
}

pub(super) fn escaped(text: &str) -> String {
    printable(Path::new(text))
}
