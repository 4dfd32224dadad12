//! aarch64, where NEON is part of the base instruction set.
#![allow(unsafe_code)]

use std::arch::aarch64::{
    uint8x16_t, vandq_u8, vceqq_u8, vgetq_lane_u32, vld1q_u8, vpaddq_u8, vreinterpretq_u32_u8,
};

use super::{Kernel, WIDTH};

#[derive(Clone, Copy)]
pub(crate) struct Neon;

impl Kernel for Neon {
    type Vector = [uint8x16_t; 2];

    #[inline(always)]
    fn load(self, bytes: &[u8; WIDTH]) -> Self::Vector {
        // SAFETY: the target has NEON, and each load reads just its half of the array.
        [0, 16].map(|at| unsafe { vld1q_u8(bytes[at..].as_ptr()) })
    }

    #[inline(always)]
    fn equal(self, a: Self::Vector, b: &[u8; WIDTH]) -> u32 {
        // NEON cannot gather a bit from each byte. So each keeps its own bit, and eights are summed.
        let (b, bits) = (self.load(b), self.load(&std::array::from_fn(|at| 1 << (at % 8)))[0]);
        // SAFETY: this module is compiled only for targets with NEON.
        unsafe {
            let [low, high] = [0, 1].map(|half| vandq_u8(vceqq_u8(a[half], b[half]), bits));
            let twos = vpaddq_u8(low, high);
            let fours = vpaddq_u8(twos, twos);
            vgetq_lane_u32::<0>(vreinterpretq_u32_u8(vpaddq_u8(fours, fours)))
        }
    }
}
