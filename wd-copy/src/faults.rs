//! The fault points of transfers. Those of MLCacheDirect keep its names.

use std::{thread, time::Duration};

use wd_core::{Error, ErrorKind, Result, fault::Point};

pub(crate) static SEND: Point = Point::new("os_transport.send.begin", 1101);
pub(crate) static FIRST_CHUNK: Point = Point::new("os_transport.send.first_chunk", 1102);
pub(crate) static RECEIVE: Point = Point::new("os_transport.recv.begin", 1103);
pub(crate) static ANNOUNCE: Point = Point::new("os_transport.urma.write", 1104);
pub(crate) static FETCH: Point = Point::new("os_transport.urma.recv", 1105);
pub(crate) static CALLBACK: Point = Point::new("os_transport.notify_callback", 1106);
pub(crate) static ALLOCATE: Point = Point::new("os_transport.task_group.alloc", 1107);
pub(crate) static QUIESCE: Point = Point::new("link.quiesce", 1108);

/// Fails if `point` fires, unless its rule's argument is `sleep MILLISECONDS` or `print`.
pub(crate) fn check(point: &Point) -> Result<()> {
    let Some(firing) = point.fires() else { return Ok(()) };
    let argument = firing.argument().unwrap_or_default().to_ascii_lowercase();
    match argument.split_whitespace().collect::<Vec<_>>()[..] {
        ["print"] => log::warn!(target: "fi", "reached {}", point.name()),
        ["sleep", time] if time.parse::<u64>().is_ok() => {
            thread::sleep(Duration::from_millis(time.parse().unwrap_or(0)))
        }
        _ => {
            let message =
                format!("an injected fault at {}, code {}", point.name(), firing.err_code());
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
    }
    Ok(())
}
