//! For tests and fuzzing: runs a stream on every kernel that this CPU has.

use super::{
    Deflater, Ending,
    kernel::{Baseline, Kernel, portable::Portable},
};

/// The stream of `parts`, each followed by a sync flush if it says so.
///
/// # Panics
/// If two kernels write different bytes.
pub fn on_every_kernel(level: i32, history: &[u8], parts: &[(&[u8], bool)]) -> Vec<u8> {
    // One deflater serves all, so whatever a stream leaves behind for the next shows too.
    let mut deflater = Deflater::new().expect("there is memory");
    let stream = on(Portable, &mut deflater, level, history, parts);
    assert!(
        stream == on(Baseline {}, &mut deflater, level, history, parts),
        "the baseline differs"
    );
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = super::kernel::avx2::Avx2::detect() {
        assert!(stream == on(avx2, &mut deflater, level, history, parts), "AVX2 differs");
    }
    stream
}

fn on(
    kernel: impl Kernel,
    deflater: &mut Deflater,
    level: i32,
    history: &[u8],
    parts: &[(&[u8], bool)],
) -> Vec<u8> {
    deflater.start(level, history, Some(parts.iter().map(|(part, _)| part.len()).sum()));
    let (mut stream, mut room) = (Vec::new(), Vec::new());
    let endings =
        parts.iter().map(|&(part, syncs)| (part, if syncs { Ending::Sync } else { Ending::Open }));
    for (part, ending) in endings.chain([(&[][..], Ending::Final)]) {
        room.resize(Deflater::bound(part.len()), 0);
        let len = deflater.push_on(kernel, part, ending, &mut room).expect("the bound holds");
        stream.extend_from_slice(&room[..len]);
    }
    stream
}
