//! From a flat buffer or a scatter-gather list to the memory behind it.

use super::sqe::{Buffer, MAX_LEN};
use crate::{
    dma::{Span, field},
    violations::ViolationReporter,
};

const HEADER_SIZE: usize = 64;
const ENTRY_SIZE: usize = 32;
const MAX_ENTRIES: u64 = 255;
/// Ends the walk of a chain that loops.
const MAX_LISTS: usize = 256;

/// The spans that hold exactly `buffer.len` bytes, or `None` after reporting why there are none.
pub fn resolve(buffer: &Buffer, reporter: &ViolationReporter) -> Option<Vec<Span>> {
    let Buffer { name, address, len, .. } = *buffer;
    let spans = if buffer.is_list {
        walk(buffer)
    } else {
        let span = Span::new(address, len as usize);
        span.map(|span| vec![span]).ok_or_else(|| format!("{address:#x}+{len} is not mapped"))
    };
    spans.inspect_err(|problem| reporter.report(format_args!("{name} {problem}"))).ok()
}

fn walk(buffer: &Buffer) -> Result<Vec<Span>, String> {
    let (mut list, mut skip, mut left) =
        (buffer.address, buffer.skip as usize, buffer.len as usize);
    let mut spans = Vec::new();
    let (mut stated_room, mut room) = (None, 0);
    for _ in 0..MAX_LISTS {
        if list == 0 {
            break;
        }
        let header = Span::new(list, HEADER_SIZE).filter(|_| list.is_multiple_of(64));
        let header = header.ok_or("SGL is misaligned or not mapped")?.read();
        let [in_chain, used, capacity] = [8, 10, 12].map(|at| field(&header, at, 2));
        if used > capacity || capacity > MAX_ENTRIES {
            return Err("SGL has inconsistent counts".into());
        }
        stated_room.get_or_insert(in_chain);
        room += capacity;
        let entries = Span::new(list + HEADER_SIZE as u64, used as usize * ENTRY_SIZE);
        let entries = entries.ok_or("SGL's entries are not mapped")?.read();
        for (index, entry) in entries.chunks(ENTRY_SIZE).enumerate() {
            if left == 0 {
                break;
            }
            let len = field(entry, 16, 4) as usize;
            let whole = Span::new(field(entry, 0, 8), len)
                .filter(|_| (1..=MAX_LEN as usize).contains(&len))
                .ok_or_else(|| format!("SGL entry {index} is empty, too long or not mapped"))?;
            let span = whole.part(skip, left);
            skip = skip.saturating_sub(len);
            left -= span.len();
            spans.push(span);
        }
        list = field(&header, 0, 8);
    }
    if stated_room.is_some_and(|stated| stated != room) {
        return Err("SGL's chain count is not the sum of its capacities".into());
    }
    if left == 0 { Ok(spans) } else { Err(format!("SGL is {left} bytes short")) }
}

pub fn gather(spans: &[Span]) -> Vec<u8> {
    match spans {
        [only] => only.read(),
        _ => spans.iter().map(|span| span.read()).collect::<Vec<_>>().concat(),
    }
}

pub fn scatter(spans: &[Span], mut bytes: &[u8]) {
    for span in spans {
        bytes = span.write(bytes);
    }
}
