//! Generates inputs for the device, and verifies its outputs on the CPU.

use fastrand::Rng;
use wd_comp::{Buffer, Codec, Engine, Error, Format, Request};
use wd_core::comp::Task;
use wd_driver_hisi::ZipDevice;

/// `Err` is why a check failed.
pub type CheckResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Includes sizes on either side of the least output space that a stream needs, and one above the
/// limit of a descriptor.
const SIZES: [usize; 8] = [0, 1, 200, 201, 4096, 65_537, 1 << 20, (8 << 20) + 4321];
const NOISE_SIZES: [usize; 2] = [100, 300_000];

/// One format, in one direction, on one device.
pub struct CheckTarget<'a> {
    pub device: &'a ZipDevice,
    pub format: Format,
    pub task: Task,
    cpu: Codec,
}

/// The device's input, and the uncompressed data that corresponds to it.
pub struct Case {
    pub input: Vec<u8>,
    pub plain: Vec<u8>,
    pub room: usize,
}

impl<'a> CheckTarget<'a> {
    pub fn new(
        device: &'a ZipDevice,
        cpu: &Engine,
        format: Format,
        task: Task,
    ) -> Result<Self, Error> {
        Ok(Self { device, format, task, cpu: Codec::builder(format).engine(cpu).build()? })
    }

    pub fn case(&self, plain: Vec<u8>) -> CheckResult<Case> {
        Ok(match self.task {
            Task::Compress => {
                Case { input: plain.clone(), room: self.cpu.bound(plain.len()), plain }
            }
            _ => Case { input: self.cpu.compress(&plain)?, room: plain.len(), plain },
        })
    }

    /// The output buffer is filled first, so that the device need not fault it in.
    pub fn request(&self, case: &Case) -> Request {
        Request::new(self.task, &case.input[..], Buffer::from(vec![0xaa; case.room]))
    }

    pub fn verify_output(&self, case: &Case, output: &[u8]) -> CheckResult {
        let unreadable = |error| format!("the CPU cannot read the output: {error}");
        let is_right = match self.task {
            Task::Compress => self.cpu.decompress(output).map_err(unreadable)? == case.plain,
            _ => output == case.plain,
        };
        if is_right { Ok(()) } else { Err("the output holds other data than the input".into()) }
    }

    /// Builds a request from `plain`, runs it with `run`, and verifies the output.
    pub fn attempt(
        &self,
        plain: Vec<u8>,
        run: impl FnOnce(&mut Request) -> Result<(), Error>,
    ) -> CheckResult {
        let case = self.case(plain)?;
        let mut request = self.request(&case);
        let checked = run(&mut request)
            .map_err(Into::into)
            .and_then(|()| self.verify_output(&case, &request.dst));
        checked.map_err(|cause| format!("on {} bytes: {cause}", case.plain.len()).into())
    }

    /// Enough requests to wrap the ring twice. The size of the ring's memory region bounds its
    /// depth.
    pub fn requests_for_two_wraps(&self) -> usize {
        2 * self.device.description().dus_size / 128
    }
}

/// Data of every size that matters, some of which does not compress.
pub fn test_inputs() -> impl Iterator<Item = Vec<u8>> {
    SIZES.into_iter().map(sample).chain(NOISE_SIZES.into_iter().map(noise))
}

/// Letters, and repeats from all over the window.
pub fn sample(len: usize) -> Vec<u8> {
    let (mut rng, mut data) = (Rng::with_seed(len as u64), Vec::with_capacity(len));
    while data.len() < len {
        data.extend((0..rng.usize(1..16)).map(|_| rng.u8(b'a'..=b'z')));
        let start = data.len() - rng.usize(1..=data.len().min(32_000));
        // Longer repeats keep the large inputs quick to generate and to verify.
        let longest = if data.len() < 1 << 18 { 40 } else { 4000 };
        data.extend_from_within(start..data.len().min(start + rng.usize(..longest)));
    }
    data.truncate(len);
    data
}

pub fn noise(len: usize) -> Vec<u8> {
    let mut data = vec![0; len];
    Rng::with_seed(len as u64).fill(&mut data);
    data
}
