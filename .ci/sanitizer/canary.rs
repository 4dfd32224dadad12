//! Makes the mistake that its argument names, which the sanitizer must report.

use std::{env, hint::black_box, ptr};

#[inline(never)]
fn address_of_a_local() -> *const u8 {
    let local = [0; 8];
    black_box(local.as_ptr())
}

fn main() {
    let block = vec![0_u8; 8];
    let address = match env::args().nth(1).as_deref() {
        Some("heap-buffer-overflow") => block.as_ptr().wrapping_add(block.len()),
        Some("heap-use-after-free") => black_box(block.clone().as_ptr()),
        Some("stack-use-after-return") => address_of_a_local(),
        // Many, because a stale pointer on the stack may hide any one.
        _ => return (0..100).for_each(|_| _ = black_box(block.clone().leak())),
    };
    // Not sound, on purpose.
    black_box(unsafe { ptr::read(address) });
}
