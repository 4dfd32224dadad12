//! Recognising the blocks of BGZF, which are gzip members that give their own size.

/// A gzip header up to the content of its extra field.
const FIXED_LEN: usize = 12;
const HAS_EXTRA: u8 = 1 << 2;
const MAX_BLOCK_LEN: usize = 64 << 10;
/// No block that holds data is this short.
const END_MARKER_LEN: usize = 28;

/// How many bytes of a member [`data_block_len`] needs, judging by the bytes in `head`.
pub(crate) fn head_len(head: &[u8]) -> usize {
    match *head {
        [_, _, _, flags, _, _, _, _, _, _, low, high, ..] if flags & HAS_EXTRA != 0 => {
            FIXED_LEN + usize::from(u16::from_le_bytes([low, high]))
        }
        _ => FIXED_LEN,
    }
}

/// The size that `member` states, if it is a block of BGZF other than the end marker.
pub(crate) fn data_block_len(member: &[u8]) -> Option<usize> {
    let mut fields = member.get(FIXED_LEN..head_len(member))?;
    loop {
        match *fields {
            [b'B', b'C', 2, 0, low, high, ..] => {
                let len = usize::from(u16::from_le_bytes([low, high])) + 1;
                return (len != END_MARKER_LEN).then_some(len);
            }
            [_, _, low, high, ref rest @ ..] => {
                fields = rest.get(usize::from(u16::from_le_bytes([low, high]))..)?;
            }
            _ => return None,
        }
    }
}

/// Whether the last of `members` is a BGZF block other than the end marker. The members must be
/// complete, and may be followed by zero padding.
pub(crate) fn ends_with_data_block(members: &[u8]) -> bool {
    let unpadded = members.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let from = unpadded.saturating_sub(MAX_BLOCK_LEN);
    memchr::memrchr_iter(0x1f, &members[from..unpadded]).map(|at| from + at).any(|start| {
        members[start..].starts_with(&[0x1f, 0x8b, 8])
            && data_block_len(&members[start..])
                .is_some_and(|len| (unpadded..=members.len()).contains(&(start + len)))
    })
}
