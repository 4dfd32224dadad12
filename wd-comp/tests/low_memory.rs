//! A large buffer under a limit on address space. The limit is the process's, so this is one test.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use wd_comp::{Codec, Engine, ErrorKind, Format};

const MIB: usize = 1 << 20;

/// Runs `work` with `spare` bytes of address space left.
fn with_spare<T>(spare: usize, work: impl FnOnce() -> T) -> T {
    let (soft, hard) = getrlimit(Resource::RLIMIT_AS).unwrap();
    let ample = hard.min(1 << 46);
    setrlimit(Resource::RLIMIT_AS, ample, hard).unwrap();
    let used = ample - wd_core::spare_memory().unwrap() as u64;
    setrlimit(Resource::RLIMIT_AS, used + spare as u64, hard).unwrap();
    let result = work();
    setrlimit(Resource::RLIMIT_AS, soft, hard).unwrap();
    result
}

#[test]
#[ignore = "needs a limit on address space, so neither a sanitizer nor qemu-user"]
fn compress_gives_its_usual_bytes_or_an_error() {
    let mut block = vec![0; 20_000];
    fastrand::Rng::with_seed(1).fill(&mut block);
    let plain = block.repeat(200);
    let engine = Engine::builder().threads(4).build().unwrap();
    let gzip = Codec::builder(Format::Gzip).engine(&engine).build().unwrap();
    let spares = (MIB..16 * MIB).step_by(MIB / 4).chain([40 * MIB, 200 * MIB]);
    let results: Vec<_> = spares.map(|spare| with_spare(spare, || gzip.compress(&plain))).collect();
    assert!(results[0].is_err() && results.last().unwrap().is_ok());
    let usual = gzip.compress(&plain).unwrap();
    for result in results {
        match result {
            Ok(packed) => assert!(packed == usual),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Limit, "{error}"),
        }
    }
}
