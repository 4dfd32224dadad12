//! The checks of a DSA, through an engine that has nothing else.

use std::time::Instant;

use wd_comp::{Buffer, Engine, Preference, Verify};
use wd_copy::{Copier, Request, Task};
use wd_sum::{Algorithm::Crc32c, Checksummer};

use super::{
    Check,
    target::{CheckResult, noise},
};

/// Either side of a cache line and of a page, and above the limit of a descriptor.
const SIZES: [usize; 8] = [0, 1, 63, 64, 4095, 4097, 65_537, (5 << 20) + 4321];
/// The allocator maps so much anew, so its pages are absent until they are touched.
const FRESH: usize = 33 << 20;
const IN_FLIGHT: usize = 64;

pub struct DsaTarget {
    engine: Engine,
    cpu: Checksummer,
}

impl DsaTarget {
    /// Runs the checks of those `algorithms` that the device offers.
    pub fn checks(engine: Engine, cpu: Checksummer, algorithms: &[String]) -> Vec<Check> {
        type Run = fn(&DsaTarget) -> CheckResult<Option<f64>>;
        let all: [(&str, &str, Run); 9] = [
            ("copy", "first request", |it| it.writes(Task::COPY, &[4096], true)),
            ("copy", "sizes", |it| it.writes(Task::COPY, &SIZES, true)),
            ("copy", "absent pages", |it| it.writes(Task::COPY.cold(true), &[FRESH], false)),
            ("copy", "many at once", |it| it.pipeline(300, 1000).map(|_| None)),
            ("copy", "speed", |it| it.pipeline(1 << 20, IN_FLIGHT).map(Some)),
            ("fill", "sizes", |it| it.writes(Task::fill(0x5a), &SIZES, true)),
            ("copy+crc32c", "sizes", |it| {
                it.writes(Task::COPY.with_checksum(Crc32c), &SIZES, true)
            }),
            ("copy+crc32c", "absent pages", |it| {
                it.writes(Task::COPY.with_checksum(Crc32c), &[FRESH], false)
            }),
            ("crc32c", "sizes, continued", Self::sums),
        ];
        let target = Self { engine, cpu };
        let offered =
            all.into_iter().filter(|(algorithm, ..)| algorithms.iter().any(|it| it == algorithm));
        Check::run_all(
            offered.map(|(algorithm, name, run)| (format!("{algorithm}: {name}"), run)),
            |run| run(&target),
        )
    }

    /// Verification would retry a wrong result, which a check has to report.
    fn copier(&self) -> CheckResult<Copier> {
        let copier =
            Copier::builder().preference(Preference::RequireHardware).verify(Verify::Never);
        Ok(copier.engine(&self.engine).build()?)
    }

    fn writes(&self, task: Task, sizes: &[usize], is_resident: bool) -> CheckResult<Option<f64>> {
        let copier = self.copier()?;
        for &len in sizes {
            let expected = task.fill.map_or_else(|| noise(len), |byte| vec![byte; len]);
            // With only the first half touched, the device stops in the middle of a piece.
            let mut dst = vec![0; len];
            dst[..if is_resident { len } else { len / 2 }].fill(0xaa);
            let mut request =
                Request::new(task, &expected[..if task.fill.is_some() { 0 } else { len }], dst);
            let outcome = copier
                .run_to_outcome(&mut request)
                .map_err(|error| format!("on {len} bytes: {error}"))?;
            if *request.dst != expected {
                return Err(format!("on {len} bytes: the output is wrong").into());
            }
            if task.checksum.is_some() && outcome.detail != self.cpu.checksum(&expected)? {
                return Err(format!("on {len} bytes: the CRC is wrong").into());
            }
        }
        Ok(None)
    }

    fn sums(&self) -> CheckResult<Option<f64>> {
        let device = Checksummer::builder(Crc32c).preference(Preference::RequireHardware);
        let (device, mut crc) = (device.verify(Verify::Never).engine(&self.engine).build()?, 0);
        for data in SIZES.map(noise) {
            let found = device.run(&mut device.request_after(crc, &data[..])?)?;
            crc = self.cpu.update(crc, &data)?;
            if found != crc {
                return Err(format!("on {} bytes: the CRC is wrong", data.len()).into());
            }
        }
        Ok(None)
    }

    /// Keeps a channel full with `count` copies, and returns their megabytes per second.
    fn pipeline(&self, len: usize, count: usize) -> CheckResult<f64> {
        let (mut channel, data) = (self.copier()?.channel(IN_FLIGHT)?, noise(len + count));
        let request =
            |tag| Request::new(Task::COPY, &data[tag..][..len], Buffer::from(vec![0xaa; len]));
        let (mut waiting, mut finished) = (Vec::from_iter((0..count).map(request)), Vec::new());
        let started = Instant::now();
        while finished.len() < count {
            channel.submit_batch(&mut waiting);
            channel.wait(IN_FLIGHT, |done| finished.push(done));
        }
        let time = started.elapsed();
        for done in finished {
            done.result?;
            if *done.src != *done.dst {
                return Err("the output is wrong".into());
            }
        }
        Ok((len * count) as f64 / 1e6 / time.as_secs_f64())
    }
}
