//! Any CPU. Where the target has a kernel of its own, only tests use this one.
#![allow(dead_code)]

use super::{Kernel, WIDTH};

#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Kernel for Portable {
    type Vector = [u64; WIDTH / 8];

    #[inline(always)]
    fn load(self, bytes: &[u8; WIDTH]) -> Self::Vector {
        bytemuck::cast::<_, Self::Vector>(*bytes).map(u64::from_le)
    }

    #[inline(always)]
    fn equal(self, a: Self::Vector, b: &[u8; WIDTH]) -> u32 {
        const LOW_SEVEN: u64 = 0x7f7f_7f7f_7f7f_7f7f;
        let mut mask = 0;
        for (index, (a, b)) in a.into_iter().zip(self.load(b)).enumerate() {
            // The top bit of each byte that is equal, and then all eight side by side.
            let tops = !((((a ^ b) & LOW_SEVEN) + LOW_SEVEN) | (a ^ b) | LOW_SEVEN);
            mask |= ((tops.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u32) << (8 * index);
        }
        mask
    }
}
