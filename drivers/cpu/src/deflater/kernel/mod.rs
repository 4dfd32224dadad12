//! The few operations that differ between CPUs. Every kernel gives the same results.
//!
//! The rest of the encoder is plain loops over arrays, which the compiler vectorises for the kernel
//! that they [run](Kernel::run) on.

#[cfg(target_arch = "x86_64")]
pub(super) mod avx2;
#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
pub(super) mod neon;
pub(super) mod portable;
#[cfg(target_arch = "x86_64")]
pub(super) mod sse2;

/// The kernel for every CPU that the target allows.
#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
pub(super) use neon::Neon as Baseline;
#[cfg(not(any(
    target_arch = "x86_64",
    all(target_arch = "aarch64", target_feature = "neon", target_endian = "little")
)))]
pub(super) use portable::Portable as Baseline;
#[cfg(target_arch = "x86_64")]
pub(super) use sse2::Sse2 as Baseline;

/// The bytes that one comparison covers.
pub(super) const WIDTH: usize = 32;

pub(super) trait Kernel: Copy {
    /// [`WIDTH`] bytes in registers.
    type Vector: Copy;

    /// Compiles what is inlined into `work` as a function of its own, for this kernel's instructions.
    #[inline(never)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    fn load(self, bytes: &[u8; WIDTH]) -> Self::Vector;

    /// One bit for each byte, the first lowest, which is set if the two are equal.
    fn equal(self, a: Self::Vector, b: &[u8; WIDTH]) -> u32;

    /// Gathers eight values in order, so that one instruction can store them.
    #[inline(always)]
    fn collect(self, value: impl FnMut(usize) -> u16) -> [u16; 8] {
        std::array::from_fn(value)
    }
}
