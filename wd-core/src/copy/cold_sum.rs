//! A cold copy that computes CRC-32C in the same loop, as long transfers need.
//!
//! Such a copy waits for memory most of the time. Summing block by block adds the checksum's time to
//! that wait, whereas instructions within the loop run during it.
#![allow(unsafe_code)]

use crate::sum::Algorithm;

/// The CRC instruction takes three cycles and can start in each, so one stream cannot keep it busy.
const STREAMS: usize = 4;
const CACHE_LINE: usize = 64;
/// Below this, the fence and joining the streams' checksums cost more than the loop saves.
const MIN_LEN: usize = 16 << 10;

/// Copies a prefix of `src` past the caches, and returns its length and CRC-32C. Less than 256 bytes
/// are left over. The prefix is empty if `dst` does not start on a cache line, either slice is short,
/// or the CPU lacks the instructions.
#[doc(hidden)]
pub fn copy_prefix_with_crc32c(src: &[u8], dst: &mut [u8]) -> (usize, u64) {
    let len = src.len().min(dst.len());
    if len < MIN_LEN || !dst.as_ptr().addr().is_multiple_of(CACHE_LINE) {
        return (0, 0);
    }
    let stream_len = len / (STREAMS * CACHE_LINE) * CACHE_LINE;
    // SAFETY: the streams lie within both slices, which do not overlap. `dst` is aligned, and
    // `stream_len` is a multiple of a line that `MIN_LEN` keeps above 0.
    let Some(sums) = (unsafe { copy_streams(src.as_ptr(), dst.as_mut_ptr(), stream_len) }) else {
        return (0, 0);
    };
    let join = |before, next| Algorithm::Crc32c.combine(before, next, stream_len as u64);
    (STREAMS * stream_len, sums.into_iter().fold(0, join))
}

/// Copies adjacent streams of `len` bytes side by side, fences, and returns each one's checksum.
///
/// # Safety
/// All streams must be valid on both sides. `dst` and `len` must be multiples of a line, and `len`
/// not 0.
#[cfg(target_arch = "x86_64")]
unsafe fn copy_streams(src: *const u8, dst: *mut u8, len: usize) -> Option<[u64; STREAMS]> {
    if !is_x86_feature_detected!("avx2") || !is_x86_feature_detected!("sse4.2") {
        return None;
    }
    let ones = u64::from(u32::MAX);
    let [mut first, mut second, mut third, mut fourth] = [ones; STREAMS];
    // SAFETY: our caller's promise, and the CPU has the instructions. A prefetch never faults. The
    // vector registers are declared clobbered.
    unsafe {
        std::arch::asm!(
            "2:",
            "prefetcht0 [rsi + 1024]",
            "prefetcht0 [rsi + rdx + 1024]",
            "prefetcht0 [rsi + 2 * rdx + 1024]",
            "prefetcht0 [rsi + rcx + 1024]",
            // All loads come first, or they would wait for stores at the same offset in a page.
            "vmovdqu ymm0, [rsi]; vmovdqu ymm1, [rsi + 32]",
            "vmovdqu ymm2, [rsi + rdx]; vmovdqu ymm3, [rsi + rdx + 32]",
            "vmovdqu ymm4, [rsi + 2 * rdx]; vmovdqu ymm5, [rsi + 2 * rdx + 32]",
            "vmovdqu ymm6, [rsi + rcx]; vmovdqu ymm7, [rsi + rcx + 32]",
            ".irp at, 0, 8, 16, 24, 32, 40, 48, 56",
            "crc32 r8, qword ptr [rsi + \\at]",
            "crc32 r9, qword ptr [rsi + rdx + \\at]",
            "crc32 r10, qword ptr [rsi + 2 * rdx + \\at]",
            "crc32 r11, qword ptr [rsi + rcx + \\at]",
            ".endr",
            "vmovntdq [rdi], ymm0; vmovntdq [rdi + 32], ymm1",
            "vmovntdq [rdi + rdx], ymm2; vmovntdq [rdi + rdx + 32], ymm3",
            "vmovntdq [rdi + 2 * rdx], ymm4; vmovntdq [rdi + 2 * rdx + 32], ymm5",
            "vmovntdq [rdi + rcx], ymm6; vmovntdq [rdi + rcx + 32], ymm7",
            "add rsi, 64",
            "add rdi, 64",
            "sub rax, 64",
            "jnz 2b",
            "sfence",
            "vzeroupper",
            inout("rsi") src => _,
            inout("rdi") dst => _,
            inout("rax") len => _,
            in("rdx") len,
            in("rcx") 3 * len,
            inout("r8") first,
            inout("r9") second,
            inout("r10") third,
            inout("r11") fourth,
            clobber_abi("C"),
            options(nostack),
        );
    }
    Some([first, second, third, fourth].map(|state| state ^ ones))
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn copy_streams(_: *const u8, _: *mut u8, _: usize) -> Option<[u64; STREAMS]> {
    None
}
