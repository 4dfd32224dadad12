//! The switch is process-wide, so the fault points have a process of their own.

#[path = "transfer/rig.rs"]
#[expect(dead_code)]
mod rig;

use rig::*;
use wd_copy::{Destination, ErrorKind, Transfer};
use wd_core::fault::{self, Rule};

#[test]
fn each_point_fails_its_transfer_and_no_other() {
    fault::enable();
    let (a, b) = pair(small());
    let send = || a.send(1, noise(1, 3 * CHUNK));
    let receive = || b.receive(1, Destination::stream(|_| Ok(())));
    let both = || vec![receive(), send()];
    let points: [(&str, &dyn Fn() -> Vec<Transfer>); 7] = [
        ("send.begin", &|| vec![send()]),
        ("task_group.alloc", &|| vec![send()]),
        ("recv.begin", &|| vec![receive()]),
        ("send.first_chunk", &both),
        ("urma.write", &both),
        ("urma.recv", &both),
        ("notify_callback", &both),
    ];
    for (name, start) in points {
        let name = &*format!("os_transport.{name}");
        fault::set(name, Rule::new().max_faults(1).err_code(5));
        for transfer in start() {
            fails(transfer, ErrorKind::Unavailable, &format!("{name}, code 5"));
        }
        for action in ["Sleep 1", "print"] {
            fault::set(name, Rule::new().argument(action));
            assert!(both().into_iter().all(|transfer| finish(transfer).result.is_ok()));
            assert!(fault::counts(name).firings > 0);
        }
        fault::clear(name);
        round_trip(&a, &b);
    }
}
