//! Any x86-64, such as a virtual machine that hides AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::{
    __m128i, _mm_cmpeq_epi8, _mm_insert_epi16, _mm_movemask_epi8, _mm_setzero_si128,
};

use super::{Kernel, WIDTH};

#[derive(Clone, Copy)]
pub(crate) struct Sse2;

impl Kernel for Sse2 {
    type Vector = [__m128i; 2];

    #[inline(always)]
    fn load(self, bytes: &[u8; WIDTH]) -> Self::Vector {
        bytemuck::cast(*bytes)
    }

    #[inline(always)]
    fn equal(self, a: Self::Vector, b: &[u8; WIDTH]) -> u32 {
        let b = self.load(b);
        // SAFETY: every x86-64 has SSE2.
        let half = |at: usize| unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(a[at], b[at])) as u32 };
        half(0) | half(1) << 16
    }

    #[inline(always)]
    fn collect(self, mut value: impl FnMut(usize) -> u16) -> [u16; 8] {
        // SAFETY: every x86-64 has SSE2.
        unsafe {
            let mut all = _mm_setzero_si128();
            macro_rules! insert {
                ($($at:literal)*) => { $(all = _mm_insert_epi16::<$at>(all, value($at).into());)* };
            }
            insert!(0 1 2 3 4 5 6 7);
            bytemuck::cast(all)
        }
    }
}
