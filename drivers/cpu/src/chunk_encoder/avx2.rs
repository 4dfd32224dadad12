//! The instructions that make the search fast, behind a proof that the CPU has them.
#![allow(unsafe_code)]

use std::arch::x86_64::{_mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_movemask_epi8};

/// The bytes that one comparison covers.
pub(super) const WIDTH: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt");
        present.then_some(Self(()))
    }

    /// Compiles what is inlined into `work` for these instructions.
    #[inline(always)]
    pub(super) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
        #[inline(never)]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` exists only where `detect` found these features.
        unsafe { enabled(work) }
    }

    /// One bit for each byte, the first lowest, which is set if the two are equal.
    #[inline(always)]
    pub(super) fn equal(self, a: &[u8; WIDTH], b: &[u8; WIDTH]) -> u32 {
        // SAFETY: `self` proves AVX2, and each load reads just its array, at any alignment.
        unsafe {
            let (a, b) =
                (_mm256_loadu_si256(a.as_ptr().cast()), _mm256_loadu_si256(b.as_ptr().cast()));
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(a, b)) as u32
        }
    }
}
