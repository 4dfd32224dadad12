//! Arithmetic modulo a CRC's polynomial, for joining checksums.
//!
//! Values are reflected, as the CRCs are: the highest bit holds the coefficient of x^0.

/// A polynomial, with the powers of x by which appended bytes multiply a checksum.
pub(super) struct Polynomial {
    bits: u32,
    reflected: u64,
    /// At `[place][digit]`, x to the power of the bits in `digit * 16^place` bytes.
    powers: [[u64; 16]; 16],
}

impl Polynomial {
    /// `normal` is the polynomial as catalogues give it, without its highest term.
    pub(super) const fn new(bits: u32, normal: u64) -> Self {
        let (reflected, one) = (normal.reverse_bits() >> (64 - bits), 1 << (bits - 1));
        let mut this = Self { bits, reflected, powers: [[one; 16]; 16] };
        let (mut power, mut place) = (one >> 8, 0);
        while place < 16 {
            let (unit, mut digit) = (power, 1);
            while digit < 16 {
                this.powers[place][digit] = power;
                power = this.multiply(power, unit);
                digit += 1;
            }
            place += 1;
        }
        this
    }

    /// `value` times x to the power of the bits in `len` bytes.
    pub(super) fn shift(&self, mut value: u64, mut len: u64) -> u64 {
        while len != 0 && value != 0 {
            let place = len.trailing_zeros() as usize / 4;
            let digit = (len >> (4 * place)) & 15;
            value = self.multiply(value, self.powers[place][digit as usize]);
            len ^= digit << (4 * place);
        }
        value
    }

    /// Horner's rule, from `factor`'s highest power of x. Masks stand in for branches, which
    /// could not be predicted.
    const fn multiply(&self, value: u64, factor: u64) -> u64 {
        let (mut product, mut bit) = (0_u64, 0);
        while bit < self.bits {
            let overflow = (product & 1).wrapping_neg() & self.reflected;
            product = (product >> 1) ^ overflow ^ ((factor >> bit & 1).wrapping_neg() & value);
            bit += 1;
        }
        product
    }
}
