//! The jobs that test each rule on a copy device.

use wd_core::{
    ErrorKind, Outcome, Result,
    copy::{Copying, Task},
    driver::Capabilities,
    sum::Algorithm,
};

use crate::{
    Rule,
    case::{TestCase, TestedOperation},
    data::DataPattern::Noise,
    summing,
};

/// Around the widths of stores, a page, a chunk, and the 24 bits of a hardware length.
const LENGTHS: [usize; 12] =
    [1, 2, 15, 16, 63, 65, 257, 4096, 65_537, 140_001, 2 << 20, (16 << 20) + 4099];

/// A task, the length of its source, and its room.
type CopySpec = (Task, usize, usize);

fn copy(len: usize, room: usize) -> CopySpec {
    (Task::COPY, len, room)
}

/// Fills of different lengths differ in their byte.
fn fill(room: usize) -> CopySpec {
    (Task::fill(room as u8 & 0x7f), 0, room)
}

impl TestedOperation for Copying {
    const OWN_RULES: &[Rule] = {
        use Rule::*;
        &[Copy, Fill, CopySum, ExactRoom, ShortRoom]
    };

    fn cases(device: &dyn Capabilities<Self>, rule: Rule) -> Vec<TestCase<Self>> {
        let checksums = [None].into_iter().chain(Algorithm::ALL.iter().copied().map(Some));
        let is_tested = |checksum: &Option<_>| match rule {
            Rule::Copy | Rule::Fill => checksum.is_none(),
            Rule::CopySum => checksum.is_some(),
            _ => true,
        };
        checksums
            .filter(is_tested)
            .flat_map(|checksum| cases_with(checksum, device, rule))
            .collect()
    }
}

fn cases_with(
    checksum: Option<Algorithm>,
    device: &dyn Capabilities<Copying>,
    rule: Rule,
) -> Vec<TestCase<Copying>> {
    let summed = |task: Task| checksum.map_or(task, |algorithm| task.with_checksum(algorithm));
    // As in the scheduler, the answer for a kind covers every byte and hint.
    let [copies, fills] = [Task::COPY, Task::fill(0)].map(|kind| device.accepts(&(), summed(kind)));
    let (shortest, longest) = copies.clone().map_or((0, 0), |range| range.into_inner());
    let near = |len: usize| len.saturating_add(shortest).min(longest);
    let is_accepted = |&(task, len, _): &CopySpec| {
        let lengths = if task.fill.is_some() { &fills } else { &copies };
        len <= 64 << 20 && lengths.as_ref().is_some_and(|lengths| lengths.contains(&len))
    };
    let mut specs = specs(rule, near);
    specs.retain(is_accepted);
    specs.dedup();
    let hinted = |(task, len, room): CopySpec| {
        [false, true].map(|is_cold| case(summed(task).cold(is_cold), len, room))
    };
    specs.into_iter().flat_map(hinted).flatten().collect()
}

/// `near` moves a length to one at which the device copies.
fn specs(rule: Rule, near: impl Fn(usize) -> usize) -> Vec<CopySpec> {
    let spare = |len, spare| copy(near(len), near(len).saturating_add(spare));
    let short = |len, missing| copy(near(len), near(len).saturating_sub(missing));
    let both = |len| [spare(len, 0), fill(len)];
    let ordinary = || [3000, 700, 90].into_iter().flat_map(both);
    match rule {
        Rule::Copy => LENGTHS.map(|len| spare(len, 0)).into(),
        Rule::Fill => {
            let bytes = [0, 0x80, 0xff].map(|byte| (Task::fill(byte), 0, 300));
            let with_source = (Task::fill(5), 40, 300);
            LENGTHS.map(fill).into_iter().chain(bytes).chain([with_source]).collect()
        }
        Rule::CopySum => LENGTHS.into_iter().filter(|&len| len < 1 << 20).flat_map(both).collect(),
        Rule::Empty => vec![copy(0, 0), copy(0, 99), fill(0)],
        Rule::ShortRoom => [1, 17, 1500, usize::MAX].map(|missing| short(3000, missing)).into(),
        // Wide stores overrun at some distances from the end, and not at others.
        Rule::Guards => (200..266).chain(70_000..70_014).flat_map(both).collect(),
        Rule::Source | Rule::Once => ordinary().chain([short(700, 1)]).collect(),
        Rule::Lengths => vec![spare(3000, 70_000), spare(90, 1), fill(3000)],
        Rule::Works => ordinary().chain(both(70_000)).collect(),
        _ => ordinary().collect(),
    }
}

fn case(task: Task, len: usize, room: usize) -> Option<TestCase<Copying>> {
    let src = Noise.bytes(len);
    let expected = task.fill.map_or_else(|| src.clone(), |byte| vec![byte; room]);
    let checksum = task.checksum.map_or(Some(0), |it| summing::reference(it, &expected))?;
    let validate = move |result: &Result<Outcome<Copying>>, output: &[u8]| match result {
        Err(error) if len > room && error.kind() == ErrorKind::OutputFull => Ok(()),
        Err(error) => Err(format!("it failed: {error}")),
        Ok(_) if output.len() != expected.len() => {
            Err(format!("it reports {} bytes written of {}", output.len(), expected.len()))
        }
        Ok(outcome) if output == expected => summing::compare(outcome.detail, checksum),
        Ok(_) => {
            let right = output.iter().zip(&expected).take_while(|(one, other)| one == other);
            Err(format!("the output is wrong at offset {}", right.count()))
        }
    };
    let what = task.fill.map_or("copy".into(), |byte| format!("fill with {byte:#04x}"));
    let what = task.checksum.map_or(what.clone(), |algorithm| format!("{what} and {algorithm}"));
    let label = if task.is_cold { format!("cold {what}") } else { what };
    Some(TestCase::new(label, (), task, src, room, validate))
}
