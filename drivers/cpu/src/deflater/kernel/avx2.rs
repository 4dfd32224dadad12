//! x86-64 with AVX2 and the bit instructions that came with it.
#![allow(unsafe_code)]

use std::arch::x86_64::{__m256i, _mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_movemask_epi8};

use super::{Kernel, WIDTH, sse2::Sse2};

/// Proof that the CPU has the instructions.
#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt");
        present.then_some(Self(()))
    }
}

impl Kernel for Avx2 {
    type Vector = __m256i;

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
        #[inline(never)]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` exists only where `detect` found these features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn load(self, bytes: &[u8; WIDTH]) -> __m256i {
        // SAFETY: `self` proves AVX2, and the load reads just the array, at any alignment.
        unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
    }

    #[inline(always)]
    fn equal(self, a: __m256i, b: &[u8; WIDTH]) -> u32 {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(a, self.load(b))) as u32 }
    }

    #[inline(always)]
    fn collect(self, value: impl FnMut(usize) -> u16) -> [u16; 8] {
        Sse2.collect(value)
    }
}
