//! Checks that open a device queue directly, without the scheduler.

use wd_comp::{Buffer, ErrorKind, Format, Request, Verify};
use wd_core::comp::Setup;
use wd_driver_hisi::Direct;

use super::target::{CheckResult, CheckTarget, sample, test_inputs};

fn open(target: &CheckTarget<'_>) -> CheckResult<Direct> {
    let mut queue = Direct::open(target.device, Setup::new(target.format), target.task)?;
    // `CheckTarget::verify_output` gives a more exact error than the driver's own verification.
    queue.set_verify(Verify::Never);
    Ok(queue)
}

fn run_all(target: &CheckTarget<'_>, inputs: impl IntoIterator<Item = Vec<u8>>) -> CheckResult {
    let mut queue = open(target)?;
    inputs.into_iter().try_for_each(|plain| target.attempt(plain, |it| queue.run(it).map(drop)))
}

pub fn first_request(target: &CheckTarget<'_>) -> CheckResult {
    run_all(target, [sample(4096)])
}

pub fn sizes(target: &CheckTarget<'_>) -> CheckResult {
    run_all(target, test_inputs())
}

pub fn ring_wraparound(target: &CheckTarget<'_>) -> CheckResult {
    run_all(target, (0..target.requests_for_two_wraps()).map(|number| sample(1 + number % 251)))
}

pub fn scatter_gather(target: &CheckTarget<'_>) -> CheckResult {
    let (mut queue, case) = (open(target)?, target.case(sample(40_000))?);
    // Buffers of 7 bytes split the header, and need a chain of scatter-gather lists.
    for piece in [4096, 7] {
        let cut = |bytes: &[u8]| bytes.chunks(piece).map(Buffer::from).collect::<Vec<_>>();
        let mut dst = cut(&vec![0; case.room]);
        let result = queue.run_scattered(&mut cut(&case.input), &mut dst).map_err(Into::into);
        let output: Vec<_> = dst.iter().flat_map(|buffer| buffer.iter().copied()).collect();
        let checked = result.and_then(|_| target.verify_output(&case, &output));
        checked.map_err(|cause| format!("in buffers of {piece} bytes: {cause}"))?;
    }
    Ok(())
}

/// The request must fail in one of the `expected` ways, and leave the queue working.
fn expect_failure(
    target: &CheckTarget<'_>,
    what: &str,
    input: &[u8],
    room: usize,
    expected: &[ErrorKind],
) -> CheckResult {
    let mut queue = open(target)?;
    match queue.run(&mut Request::new(target.task, input, Buffer::with_capacity(room))) {
        Ok(_) => Err(format!("{what} was accepted").into()),
        Err(error) if !expected.contains(&error.kind()) => Err(format!("{what}: {error}").into()),
        Err(_) => target
            .attempt(sample(1000), |request| queue.run(request).map(drop))
            .map_err(|cause| format!("after {what}, {cause}").into()),
    }
}

pub fn too_little_room(target: &CheckTarget<'_>) -> CheckResult {
    let input = target.case(sample(40_000))?.input;
    [0, 20, 1000].into_iter().try_for_each(|room| {
        expect_failure(
            target,
            &format!("room for {room} bytes"),
            &input,
            room,
            &[ErrorKind::OutputFull],
        )
    })
}

pub fn bad_input(target: &CheckTarget<'_>) -> CheckResult {
    use ErrorKind::{Checksum, Corrupt, TrailingData, Truncated};
    let good = target.case(sample(40_000))?.input;
    let expect_failure =
        |what, input: &[u8], expected| expect_failure(target, what, input, 50_000, expected);
    expect_failure("half a stream", &good[..good.len() / 2], &[Truncated, Corrupt])?;
    expect_failure("a missing last byte", &good[..good.len() - 1], &[Truncated, Corrupt])?;
    expect_failure("trailing data", &[&good[..], b"junk"].concat(), &[TrailingData])?;
    let (header, trailer) = match target.format {
        Format::Gzip => (10, 8),
        Format::Zlib => (2, 4),
        _ => (0, 0),
    };
    let mut bad = good.clone();
    bad[header] |= 6;
    expect_failure("an unknown block type", &bad, &[Corrupt])?;
    if trailer > 0 {
        let mut bad = good.clone();
        bad[good.len() - trailer] ^= 1;
        expect_failure("a wrong checksum", &bad, &[Checksum])?;
    }
    Ok(())
}
