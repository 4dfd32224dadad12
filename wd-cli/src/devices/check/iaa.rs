//! The checks of an IAA, through an engine that has nothing else.

use std::time::Instant;

use wd_comp::{Buffer, Codec, Engine, ErrorKind, Format, Preference, Request, Verify};

use super::{
    Check,
    target::{CheckResult, noise, sample, test_inputs},
};

/// What a work queue takes in one descriptor, unless it is configured otherwise.
const DECODED_SIZES: [usize; 6] = [0, 1, 200, 4096, 65_537, 1 << 20];

pub struct IaaTarget {
    device: Codec,
    /// With the device's short history, and with deflate's whole one.
    near: Codec,
    far: Codec,
    max_transfer: usize,
}

impl IaaTarget {
    /// Runs the checks of those `algorithms` that the device offers.
    pub fn checks(
        engine: &Engine,
        cpu: &Engine,
        algorithms: &[String],
        max_transfer: usize,
    ) -> Vec<Check> {
        type Run = fn(&IaaTarget) -> CheckResult<Option<f64>>;
        let all: [(&str, &str, Run); 8] = [
            ("compress", "first request", |it| it.compresses([sample(4096)])),
            ("compress", "sizes", |it| it.compresses(test_inputs())),
            ("compress", "stream", Self::joins_chunks),
            ("compress", "too little room", Self::keeps_to_its_room),
            ("compress", "speed", Self::speed),
            ("decompress", "sizes", Self::decompresses),
            ("decompress", "too little room", Self::reports_a_full_output),
            ("decompress", "what it must decline", Self::declines),
        ];
        let offered =
            all.into_iter().filter(|(algorithm, ..)| algorithms.iter().any(|it| it == algorithm));
        let cases = [Format::Gzip, Format::Zlib, Format::Deflate].into_iter().flat_map(|format| {
            offered.clone().map(move |(algorithm, name, run)| {
                (format!("{format} {algorithm}: {name}"), (format, run))
            })
        });
        Check::run_all(cases, |(format, run)| {
            // Verification would retry a wrong result, which a check has to report.
            let device = Codec::builder(format).level(1).preference(Preference::RequireHardware);
            run(&Self {
                device: device.verify(Verify::Never).engine(engine).build()?,
                near: Codec::builder(format).window_bits(12).engine(cpu).build()?,
                far: Codec::builder(format).engine(cpu).build()?,
                max_transfer,
            })
        })
    }

    fn holds(&self, packed: &[u8], plain: &[u8]) -> CheckResult {
        let len = plain.len();
        match self.far.decompress(packed) {
            Ok(decoded) if decoded == plain => Ok(()),
            Ok(_) => {
                Err(format!("on {len} bytes: the output holds other data than the input").into())
            }
            Err(error) => {
                Err(format!("on {len} bytes: the CPU cannot read the output: {error}").into())
            }
        }
    }

    fn request(&self, plain: &[u8]) -> Request {
        Request::compress(plain, Buffer::with_capacity(self.device.bound(plain.len())))
    }

    fn compresses(&self, inputs: impl IntoIterator<Item = Vec<u8>>) -> CheckResult<Option<f64>> {
        for plain in inputs {
            let mut request = self.request(&plain);
            self.device.run(&mut request)?;
            self.holds(&request.dst, &plain)?;
        }
        Ok(None)
    }

    fn joins_chunks(&self) -> CheckResult<Option<f64>> {
        let (plain, mut packed) = ([sample(1_500_001), noise(600_000)].concat(), Vec::new());
        self.device.compress_stream(&plain[..], &mut packed)?;
        self.holds(&packed, &plain).map(|()| None)
    }

    fn keeps_to_its_room(&self) -> CheckResult<Option<f64>> {
        let plain = sample(40_000);
        [0, 20, 1000].into_iter().try_for_each(|room| {
            fails(
                &format!("room for {room} bytes"),
                self.device.compress_into(&plain, &mut vec![0; room]),
                ErrorKind::OutputFull,
            )
        })?;
        self.compresses([plain])
    }

    fn speed(&self) -> CheckResult<Option<f64>> {
        let (plain, count) = (sample(128 << 10), 32);
        let (mut channel, mut finished) = (self.device.channel(count)?, Vec::new());
        let mut requests = Vec::from_iter((0..count).map(|_| self.request(&plain)));
        requests.iter_mut().for_each(|request| request.dst.room_mut().fill(0xaa));
        let started = Instant::now();
        channel.submit_batch(&mut requests);
        while channel.wait(count, |done| finished.push(done)) > 0 {}
        let time = started.elapsed();
        for done in finished {
            done.result?;
            self.holds(&done.dst, &plain)?;
        }
        Ok(Some((count * plain.len()) as f64 / 1e6 / time.as_secs_f64()))
    }

    /// Into room that fits exactly.
    fn decompresses(&self) -> CheckResult<Option<f64>> {
        let sizes = DECODED_SIZES.into_iter().filter(|&len| len <= self.max_transfer / 2);
        for plain in sizes.flat_map(|len| [sample(len), noise(len)]) {
            let (len, mut output) = (plain.len(), vec![0; plain.len()]);
            let decoded = self.device.decompress_into(&self.near.compress(&plain)?, &mut output);
            if decoded.map_err(|error| format!("on {len} bytes: {error}"))? != len
                || output != plain
            {
                return Err(format!("on {len} bytes: the output is wrong").into());
            }
        }
        Ok(None)
    }

    fn reports_a_full_output(&self) -> CheckResult<Option<f64>> {
        let packed = self.near.compress(&sample(3000))?;
        for room in [0, 20, 2999] {
            let result = self.device.decompress_into(&packed, &mut vec![0; room]);
            fails(&format!("room for {room} bytes"), result, ErrorKind::OutputFull)?;
        }
        Ok(None)
    }

    fn declines(&self) -> CheckResult<Option<f64>> {
        let good = self.near.compress(&sample(1000))?;
        let inputs = [
            ("a match from beyond 4 KiB", self.far.compress(&noise(4200).repeat(2))?),
            ("two equal members", good.repeat(2)),
            ("one trailing byte", [&good[..], &[1]].concat()),
            ("a missing last byte", good[..good.len() - 1].into()),
        ];
        for (what, input) in inputs {
            fails(
                what,
                self.device.decompress_into(&input, &mut [0; 10_000]),
                ErrorKind::Unsupported,
            )?;
        }
        Ok(None)
    }
}

fn fails(what: &str, result: wd_comp::Result<usize>, expected: ErrorKind) -> CheckResult {
    match result {
        Ok(_) => Err(format!("{what} was accepted").into()),
        Err(error) if error.kind() == expected => Ok(()),
        Err(error) => Err(format!("{what}: {error}").into()),
    }
}
