//! Checks on a queue of their own.

use wd_comp::{Buffer, ErrorKind, Format, Request, Verify};
use wd_core::comp::Setup;
use wd_driver_hisi::Direct;

use super::judge::{Trial, Verdict, assortment, sample};

fn open(trial: &Trial<'_>) -> Verdict<Direct> {
    let mut queue = Direct::open(trial.device, Setup::new(trial.format), trial.task)?;
    // The judge says more exactly what is wrong.
    queue.set_verify(Verify::Never);
    Ok(queue)
}

fn run_all(trial: &Trial<'_>, inputs: impl IntoIterator<Item = Vec<u8>>) -> Verdict {
    let mut queue = open(trial)?;
    inputs.into_iter().try_for_each(|plain| trial.attempt(plain, |it| queue.run(it).map(drop)))
}

pub fn first_request(trial: &Trial<'_>) -> Verdict {
    run_all(trial, [sample(4096)])
}

pub fn sizes(trial: &Trial<'_>) -> Verdict {
    run_all(trial, assortment())
}

pub fn laps(trial: &Trial<'_>) -> Verdict {
    run_all(trial, (0..trial.two_laps()).map(|number| sample(1 + number % 251)))
}

pub fn scatter_gather(trial: &Trial<'_>) -> Verdict {
    let (mut queue, case) = (open(trial)?, trial.case(sample(40_000))?);
    // The last splits the header, and needs a chain of lists.
    for piece in [4096, 7] {
        let cut = |bytes: &[u8]| bytes.chunks(piece).map(Buffer::from).collect::<Vec<_>>();
        let mut dst = cut(&vec![0; case.room]);
        let result = queue.run_scattered(&mut cut(&case.input), &mut dst).map_err(Into::into);
        let output: Vec<_> = dst.iter().flat_map(|buffer| buffer.iter().copied()).collect();
        let verdict = result.and_then(|_| trial.judge(&case, &output));
        verdict.map_err(|cause| format!("in buffers of {piece} bytes: {cause}"))?;
    }
    Ok(())
}

/// The request must fail in one of the `expected` ways, and leave the queue working.
fn refuses(
    trial: &Trial<'_>,
    what: &str,
    input: &[u8],
    room: usize,
    expected: &[ErrorKind],
) -> Verdict {
    let mut queue = open(trial)?;
    match queue.run(&mut Request::new(trial.task, input, Buffer::with_capacity(room))) {
        Ok(_) => Err(format!("{what} was accepted").into()),
        Err(error) if !expected.contains(&error.kind()) => Err(format!("{what}: {error}").into()),
        Err(_) => trial
            .attempt(sample(1000), |request| queue.run(request).map(drop))
            .map_err(|cause| format!("after {what}, {cause}").into()),
    }
}

pub fn too_little_room(trial: &Trial<'_>) -> Verdict {
    let input = trial.case(sample(40_000))?.input;
    [0, 20, 1000].into_iter().try_for_each(|room| {
        refuses(trial, &format!("room for {room} bytes"), &input, room, &[ErrorKind::OutputFull])
    })
}

pub fn bad_input(trial: &Trial<'_>) -> Verdict {
    use ErrorKind::{Checksum, Corrupt, TrailingData, Truncated};
    let good = trial.case(sample(40_000))?.input;
    let refuses = |what, input: &[u8], expected| refuses(trial, what, input, 50_000, expected);
    refuses("half a stream", &good[..good.len() / 2], &[Truncated, Corrupt])?;
    refuses("a missing last byte", &good[..good.len() - 1], &[Truncated, Corrupt])?;
    refuses("trailing data", &[&good[..], b"junk"].concat(), &[TrailingData])?;
    let (header, trailer) = match trial.format {
        Format::Gzip => (10, 8),
        Format::Zlib => (2, 4),
        _ => (0, 0),
    };
    let mut bad = good.clone();
    bad[header] |= 6;
    refuses("an unknown block type", &bad, &[Corrupt])?;
    if trailer > 0 {
        let mut bad = good.clone();
        bad[good.len() - trailer] ^= 1;
        refuses("a wrong checksum", &bad, &[Checksum])?;
    }
    Ok(())
}
