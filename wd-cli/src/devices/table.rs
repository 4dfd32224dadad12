//! The report as text.

use std::{fmt, path::Path};

use super::{
    plugins::PluginDevice,
    report::{Device, Node, Report},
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
        if !self.plugins.devices.is_empty() {
            let header = ["PLUGIN", "DEVICE", "CLASS", "NODE", "RANK", "SIMULATED", "OPERATIONS"];
            table(f, header, self.plugins.devices.iter().map(plugin_row))?;
        }
        for cause in &self.plugins.unusable {
            writeln!(f, "\nA plugin's device is not usable\n  cause:  {}", escaped(cause))?;
        }
        // Adjacent devices with the same cause and remedy share one paragraph.
        for alike in self.devices.chunk_by(|a, b| (&a.cause, &a.remedy) == (&b.cause, &b.remedy)) {
            if let (Some(cause), Some(remedy)) = (&alike[0].cause, &alike[0].remedy) {
                let names: Vec<_> = alike.iter().map(|device| device.name.as_str()).collect();
                write_advice(f, &names.join(", "), cause, remedy)?;
            }
        }
        match &self.absence {
            Some(absence) => write_advice(f, "No ZIP accelerator", &absence.cause, &absence.remedy),
            None => Ok(()),
        }
    }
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
    cause: &str,
    remedy: &str,
) -> fmt::Result {
    let [subject, cause, remedy] = [subject, cause, remedy].map(escaped);
    writeln!(f, "\n{subject}\n  cause:  {cause}\n  remedy: {remedy}")
}

pub(super) fn escaped(text: &str) -> String {
    printable(Path::new(text))
}
