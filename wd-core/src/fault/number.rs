//! Whole numbers as C writes them.

/// Decimal, hexadecimal after `0x`, or octal after `0`.
pub(super) fn parse<T: TryFrom<i128>>(text: &str) -> Result<T, String> {
    parse_with(text, 8)
}

/// CaRT reads its seed in decimal, whatever it starts with.
pub(super) fn parse_without_octal<T: TryFrom<i128>>(text: &str) -> Result<T, String> {
    parse_with(text, 10)
}

fn parse_with<T: TryFrom<i128>>(text: &str, radix_after_zero: u32) -> Result<T, String> {
    let text = text.trim();
    let magnitude = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (digits, radix) = match magnitude.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&magnitude[2..], 16),
        [b'0', ..] => (magnitude, radix_after_zero),
        _ => (magnitude, 10),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err(format!("{text:?} is not a whole number such as 16, 0x10 or (octal) 020"));
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let number = i128::from_str_radix(digits, radix).ok();
    number
        .and_then(|number| T::try_from(sign * number).ok())
        .ok_or_else(|| format!("{text} is out of range"))
}
