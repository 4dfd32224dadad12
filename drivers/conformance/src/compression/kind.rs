//! The kinds of job that a device accepts, and how to build and validate a case for each.

use std::ops::RangeInclusive;

use wd_core::{
    ErrorKind, Outcome, Result,
    comp::{Compression, Format, Setup, Task},
    driver::Capabilities,
};

use super::reference;
use crate::{case::TestCase, data::DataPattern};

/// No input is longer.
pub(super) const MAX_INPUT_LEN: usize = 16 << 20;

/// A task, a format and a level.
#[derive(Clone)]
pub(super) struct JobKind {
    pub(super) task: Task,
    pub(super) format: Format,
    level: i32,
    pub(super) lengths: RangeInclusive<usize>,
}

/// Which results a case accepts. A success must always have the correct output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expect {
    Success,
    SuccessOrFull,
    SuccessOrError,
    /// The job must fail. Even a success with the correct output is wrong.
    Error,
}

/// The parameters of a test case, from which variants can be derived.
#[derive(Clone)]
pub(super) struct CaseSpec {
    pub(super) kind: JobKind,
    pub(super) what: String,
    pub(super) plain: Vec<u8>,
    pub(super) src: Vec<u8>,
    pub(super) room: usize,
    pub(super) expect: Expect,
}

fn setup(format: Format, level: i32) -> Setup {
    let mut setup = Setup::new(format);
    setup.level = level;
    setup
}

/// For each task and format, the accepted levels, nearest to the default first.
pub(super) fn accepted(device: &dyn Capabilities<Compression>) -> Vec<Vec<JobKind>> {
    let mut kinds = Vec::new();
    for task in [Task::Compress, Task::Decompress, Task::Chunk] {
        for &format in Format::ALL {
            let levels =
                (-3..=12).chain([-100, 15]).filter(|level| format.levels().contains(level));
            let kind = |level| {
                let lengths = device.accepts(&setup(format, level), task)?;
                (*lengths.start() <= MAX_INPUT_LEN).then_some(JobKind {
                    task,
                    format,
                    level,
                    lengths,
                })
            };
            let mut levels: Vec<_> = levels.filter_map(kind).collect();
            levels.sort_by_key(|kind| kind.level.abs_diff(format.default_level()));
            kinds.extend((!levels.is_empty()).then_some(levels));
        }
    }
    kinds
}

impl JobKind {
    pub(super) fn decodes(&self) -> bool {
        self.task == Task::Decompress
    }

    /// A job with ample room, on as near to `len` plain bytes as the device takes.
    pub(super) fn spec_near_len(&self, pattern: DataPattern, len: usize) -> CaseSpec {
        let (shortest, longest) = (*self.lengths.start(), MAX_INPUT_LEN.min(*self.lengths.end()));
        let spec = self.spec_with_len(pattern, len.min(longest).max(shortest));
        if spec.is_accepted() {
            return spec;
        }
        // The accepted range applies to the encoded length, which is predictable only for random
        // data.
        let longest = longest.saturating_sub(64 + longest / 128);
        self.spec_with_len(DataPattern::Noise, len.min(longest).max(shortest))
    }

    pub(super) fn spec_with_len(&self, pattern: DataPattern, len: usize) -> CaseSpec {
        let plain = pattern.bytes(len);
        let (src, room) = if self.decodes() {
            (reference::encode(self.format, &plain, 6), len + 1024)
        } else {
            (plain.clone(), self.format.bound(len) + 1024)
        };
        let what = format!("{pattern:?}").to_lowercase();
        CaseSpec { kind: self.clone(), what, plain, src, room, expect: Expect::Success }
    }
}

impl CaseSpec {
    pub(super) fn is_accepted(&self) -> bool {
        self.kind.lengths.contains(&self.src.len())
    }

    pub(super) fn with_room(&self, room: usize, expect: Expect) -> Self {
        Self { room, expect, ..self.clone() }
    }

    pub(super) fn with_src(&self, what: impl Into<String>, src: Vec<u8>, expect: Expect) -> Self {
        Self { what: what.into(), src, expect, ..self.clone() }
    }

    /// Shrinks the destination to the smallest size that must be enough.
    pub(super) fn with_exact_room(self) -> Self {
        let len = self.plain.len();
        Self { room: if self.kind.decodes() { len } else { self.kind.format.bound(len) }, ..self }
    }

    pub(super) fn into_case(self) -> TestCase<Compression> {
        let Self { kind: JobKind { task, format, level, .. }, what, plain, src, room, expect } =
            self;
        let validate =
            move |result: &Result<Outcome<Compression>>, output: &[u8]| match (result, expect) {
                (Ok(_), Expect::Error) => Err("it succeeded".into()),
                (Ok(outcome), _) => check_output(task, format, outcome, output, &plain),
                (Err(_), Expect::Error | Expect::SuccessOrError) => Ok(()),
                (Err(error), Expect::SuccessOrFull) if error.kind() == ErrorKind::OutputFull => {
                    Ok(())
                }
                (Err(error), _) => Err(format!("it failed with \"{error}\"")),
            };
        let label = format!("{task:?}, {format}, level {level}, {what}").to_lowercase();
        TestCase::new(label, setup(format, level), task, src, room, validate)
    }
}

fn check_output(
    task: Task,
    format: Format,
    outcome: &Outcome<Compression>,
    output: &[u8],
    plain: &[u8],
) -> Result<(), String> {
    match task {
        Task::Decompress => reference::check_same(output, plain),
        Task::Chunk => {
            let (reported, right) = (outcome.detail.checksum, reference::checksum(format, plain));
            if reported != right {
                return Err(format!("the chunk's checksum is {reported:#x}, not {right:#x}"));
            }
            reference::check_chunk(format, output, plain)
        }
        _ => reference::check_stream(format, output, plain),
    }
}
