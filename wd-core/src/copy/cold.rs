//! Writing memory past the caches, with non-temporal stores.
//!
//! Such stores avoid reading each destination cache line, and do not evict other data. Every
//! function takes any length and alignment, and ends with a fence, so its stores are ordered like
//! plain ones.
#![allow(unsafe_code)]

use std::ptr;

const CACHE_LINE: usize = 64;
/// Below this, the fence costs more than the stores save.
const MIN_STREAMING_LEN: usize = 1024;

/// Copies `count` lines, moving `src` on by `stride` after each, then fences.
///
/// # Safety
/// There must be at least one line, all valid and aligned in `dst`. The CPU must have the
/// instructions.
type Kernel = unsafe fn(src: *const u8, stride: usize, dst: *mut u8, count: usize);

/// Like [`std::ptr::copy_nonoverlapping`].
///
/// # Safety
/// As for that function.
pub unsafe fn copy(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: our caller's promise, and the kernel suits this CPU.
    unsafe { copy_with(best_kernel(), src, dst, len) }
}

/// Like [`slice::copy_from_slice`].
///
/// # Panics
/// If the lengths differ.
pub fn copy_slice(src: &[u8], dst: &mut [u8]) {
    assert_eq!(src.len(), dst.len(), "the source and the destination differ in length");
    // SAFETY: both are that long, and a mutable slice overlaps no other.
    unsafe { copy(src.as_ptr(), dst.as_mut_ptr(), src.len()) }
}

/// Like [`slice::fill`].
pub fn fill(dst: &mut [u8], byte: u8) {
    // SAFETY: the kernel suits this CPU.
    unsafe { fill_with(best_kernel(), dst, byte) }
}

/// The bytes before the first whole line, and the number of lines to stream after them.
fn split(dst: *mut u8, len: usize) -> (usize, usize) {
    if len < MIN_STREAMING_LEN {
        return (len, 0);
    }
    let head = dst.addr().wrapping_neg() % CACHE_LINE;
    (head, (len - head) / CACHE_LINE)
}

/// # Safety
/// As for [`copy`], and the CPU must have the kernel's instructions.
unsafe fn copy_with(kernel: Kernel, src: *const u8, dst: *mut u8, len: usize) {
    let (head, lines) = split(dst, len);
    let tail = head + lines * CACHE_LINE;
    // SAFETY: the three parts make up `len`, and the second starts on a line of `dst`.
    unsafe {
        ptr::copy_nonoverlapping(src, dst, head);
        if lines > 0 {
            kernel(src.add(head), CACHE_LINE, dst.add(head), lines);
            ptr::copy_nonoverlapping(src.add(tail), dst.add(tail), len - tail);
        }
    }
}

/// # Safety
/// The CPU must have the kernel's instructions.
unsafe fn fill_with(kernel: Kernel, dst: &mut [u8], byte: u8) {
    let (head, lines) = split(dst.as_mut_ptr(), dst.len());
    dst[..head].fill(byte);
    if lines > 0 {
        // SAFETY: the lines are aligned and inside `dst`, and the one source line is read each time.
        unsafe { kernel([byte; CACHE_LINE].as_ptr(), 0, dst[head..].as_mut_ptr(), lines) };
        dst[head + lines * CACHE_LINE..].fill(byte);
    }
}

fn best_kernel() -> Kernel {
    arch::kernels().next().expect("every CPU has a kernel")
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::asm;

    use super::Kernel;

    // Assembly keeps unoptimised builds fast, and may read memory that another process writes.
    macro_rules! kernel {
        ($name:ident, [$($line:literal),+], [$($end:literal),*]) => {
            unsafe fn $name(src: *const u8, stride: usize, dst: *mut u8, count: usize) {
                // SAFETY: the promises of `Kernel`. The vector registers are declared clobbered.
                unsafe {
                    asm!(
                        "2:",
                        // Intel's own prefetchers stop at each page's end. This one never faults.
                        "prefetcht0 [rsi + 1024]",
                        $($line,)+
                        "add rsi, rdx",
                        "add rdi, 64",
                        "dec rcx",
                        "jnz 2b",
                        "sfence",
                        $($end,)*
                        inout("rsi") src => _,
                        in("rdx") stride,
                        inout("rdi") dst => _,
                        inout("rcx") count => _,
                        clobber_abi("C"),
                        options(nostack),
                    );
                }
            }
        };
    }

    kernel!(avx512, ["vmovdqu64 zmm0, [rsi]", "vmovntdq [rdi], zmm0"], ["vzeroupper"]);
    kernel!(
        avx2,
        [
            "vmovdqu ymm0, [rsi]; vmovdqu ymm1, [rsi + 32]",
            "vmovntdq [rdi], ymm0; vmovntdq [rdi + 32], ymm1"
        ],
        ["vzeroupper"]
    );
    kernel!(
        sse2,
        [
            "movdqu xmm0, [rsi]; movdqu xmm1, [rsi + 16]",
            "movdqu xmm2, [rsi + 32]; movdqu xmm3, [rsi + 48]",
            "movntdq [rdi], xmm0; movntdq [rdi + 16], xmm1",
            "movntdq [rdi + 32], xmm2; movntdq [rdi + 48], xmm3"
        ],
        []
    );

    /// Those that this CPU runs, the best first.
    pub fn kernels() -> impl Iterator<Item = Kernel> {
        let all: [(bool, Kernel); 3] = [
            (is_x86_feature_detected!("avx512f"), avx512),
            (is_x86_feature_detected!("avx2"), avx2),
            (true, sse2),
        ];
        all.into_iter().filter_map(|(is_usable, kernel)| is_usable.then_some(kernel))
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod arch {
    use super::Kernel;

    #[cfg(target_arch = "aarch64")]
    unsafe fn stream(src: *const u8, stride: usize, dst: *mut u8, count: usize) {
        // SAFETY: the promises of `Kernel`. The vector registers are declared clobbered.
        unsafe {
            std::arch::asm!(
                "2:",
                "ldp q0, q1, [x0]",
                "ldp q2, q3, [x0, #32]",
                "stnp q0, q1, [x2]",
                "stnp q2, q3, [x2, #32]",
                "add x0, x0, x1",
                "add x2, x2, #64",
                "subs x3, x3, #1",
                "b.ne 2b",
                "dmb ishst",
                inout("x0") src => _,
                in("x1") stride,
                inout("x2") dst => _,
                inout("x3") count => _,
                clobber_abi("C"),
                options(nostack),
            );
        }
    }

    /// Plain stores, where we know of no others.
    #[cfg(not(target_arch = "aarch64"))]
    unsafe fn stream(src: *const u8, stride: usize, dst: *mut u8, count: usize) {
        use super::CACHE_LINE;
        for line in 0..count {
            // SAFETY: the promises of `Kernel`.
            unsafe {
                dst.add(line * CACHE_LINE)
                    .copy_from_nonoverlapping(src.add(line * stride), CACHE_LINE)
            }
        }
    }

    pub fn kernels() -> impl Iterator<Item = Kernel> {
        std::iter::once(stream as Kernel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_writes_its_range_and_nothing_else() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut source = vec![0; 80_000];
        random.fill(&mut source);
        for kernel in arch::kernels() {
            for _ in 0..600 {
                let longest = [2 * CACHE_LINE, 2 * MIN_STREAMING_LEN, 70_000][random.usize(..3)];
                let (len, from, to) =
                    (random.usize(..longest), random.usize(..5000), random.usize(..5000));
                let mut expected = vec![0xa5; to + len + 2 * CACHE_LINE];
                let mut actual = expected.clone();

                expected[to..][..len].copy_from_slice(&source[from..][..len]);
                // SAFETY: both ranges are in bounds, and this CPU runs the kernel.
                unsafe {
                    copy_with(kernel, source[from..].as_ptr(), actual[to..].as_mut_ptr(), len)
                };
                assert!(actual == expected, "copying {len} bytes from {from} to {to}");

                let byte = random.u8(..);
                expected[to..][..len].copy_from_slice(&vec![byte; len]);
                // SAFETY: this CPU runs the kernel.
                unsafe { fill_with(kernel, &mut actual[to..][..len], byte) };
                assert!(actual == expected, "filling {len} bytes at {to}");
            }
        }
    }

    #[test]
    #[should_panic(expected = "differ in length")]
    fn slices_of_different_lengths_are_refused() {
        copy_slice(&[0; 4], &mut [0; 3]);
    }
}
