//! The jobs that test each rule on a checksum device, and the checksums that they are held to.

use crc::{CRC_32_ISCSI, CRC_32_ISO_HDLC, CRC_64_NVME, Crc};
use wd_core::{
    Outcome, Result,
    driver::Capabilities,
    sum::{Algorithm, Summing, Task},
};

use crate::{
    Rule, TestCase, TestedOperation,
    data::DataPattern::{self, Noise, Zeros},
};

/// Past a page, the strides of folding kernels and 16 bits.
const LONG: [usize; 7] = [1023, 4096, 4099, 32_775, 65_537, 140_001, (2 << 20) + 5];

/// The checksum by a crate that no driver of wd's uses. `None` for an algorithm that it lacks.
pub(crate) fn reference(algorithm: Algorithm, bytes: &[u8]) -> Option<u64> {
    static CRC32: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);
    static CRC32C: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);
    static CRC64_NVME: Crc<u64> = Crc::<u64>::new(&CRC_64_NVME);
    match algorithm {
        Algorithm::Crc32 => Some(CRC32.checksum(bytes).into()),
        Algorithm::Crc32c => Some(CRC32C.checksum(bytes).into()),
        Algorithm::Crc64Nvme => Some(CRC64_NVME.checksum(bytes)),
        _ => None,
    }
}

pub(crate) fn compare(reported: u64, expected: u64) -> Result<(), String> {
    if reported == expected {
        return Ok(());
    }
    Err(format!("it reports the checksum {reported:#x}, and not {expected:#x}"))
}

/// The input, how many bytes came before it, its length, and the room that it must leave alone.
type SumSpec = (DataPattern, usize, usize, usize);

impl TestedOperation for Summing {
    const OWN_RULES: &[Rule] = &[Rule::Sum, Rule::Continued];

    fn cases(device: &dyn Capabilities<Self>, rule: Rule) -> Vec<TestCase<Self>> {
        let mut cases = Vec::new();
        for &algorithm in Algorithm::ALL {
            let Some(lengths) = device.accepts(&(), Task::new(algorithm)) else { continue };
            let near = |len: usize| len.saturating_add(*lengths.start()).min(*lengths.end());
            let mut specs = specs(rule, near);
            specs.retain(|&(_, _, len, _)| len <= 64 << 20 && lengths.contains(&len));
            specs.dedup();
            cases.extend(specs.into_iter().filter_map(|spec| case(algorithm, spec)));
        }
        cases
    }
}

/// `near` moves a length to one that the device takes.
fn specs(rule: Rule, near: impl Fn(usize) -> usize) -> Vec<SumSpec> {
    let noise = |len| (Noise, 0, near(len), 0);
    let ordinary = [3000, 700, 90].map(noise);
    match rule {
        // Vector kernels have a path for each remainder.
        Rule::Sum => (1..=300).chain(LONG).map(noise).chain([(Zeros, 0, near(5000), 0)]).collect(),
        Rule::Continued => [1, 15, 257, 4099, 140_001].map(|len| (Noise, 77, near(len), 0)).into(),
        Rule::Empty => vec![(Noise, 0, 0, 0), (Noise, 77, 0, 0)],
        Rule::Lengths | Rule::Guards => {
            [0, 1, 8, 5000].map(|room| (Noise, 0, near(3000), room)).into()
        }
        Rule::Works => ordinary.into_iter().chain([noise(70_000)]).collect(),
        _ => ordinary.into(),
    }
}

fn case(algorithm: Algorithm, (pattern, before, len, room): SumSpec) -> Option<TestCase<Summing>> {
    let whole = pattern.bytes(before + len);
    let task = Task::new(algorithm).after(reference(algorithm, &whole[..before])?);
    let expected = reference(algorithm, &whole)?;
    let validate = move |result: &Result<Outcome<Summing>>, _: &[u8]| match result {
        Ok(outcome) => compare(outcome.detail, expected),
        Err(error) => Err(format!("it failed: {error}")),
    };
    let label = if before == 0 { algorithm.to_string() } else { format!("continued {algorithm}") };
    Some(TestCase::new(label, (), task, whole[before..].into(), room, validate))
}
