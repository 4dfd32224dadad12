//! Fairness, limits and draining.

use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use futures_executor::block_on;
use wd_comp::{Codec, ErrorKind, Fallback, Preference::*, Stats, policy::OnDevice};

use crate::rig::*;

/// Calls arrive in order, so when the server has refused this one it has seen all before it.
fn await_arrival(client: &Codec) {
    assert_eq!(block_on(client.submit(page(30_000))).result.unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn a_greedy_client_does_not_starve_another() {
    let (device, server) = held(1);
    let server = server.depth(1).client_memory(50_000).listen(&new_uri()).build().unwrap();
    let [greedy, modest] = [(); 2].map(|()| client(&[&server], RequireHardware));
    let mut pending = Vec::from_iter((0..24).map(|_| greedy.submit(page(100))));
    await_arrival(&greedy);
    pending.extend((0..3).map(|_| modest.submit(page(101))));
    await_arrival(&modest);
    device.is_held.store(false, SeqCst);
    assert!(pending.into_iter().all(|pending| block_on(pending).result.is_ok()));
    let begun = device.begun.lock();
    assert!(begun.iter().rposition(|&len| len == 101) < Some(8), "{begun:?}");
}

#[test]
fn a_client_at_its_memory_waits_and_then_is_declined_while_others_go_on() {
    let (device, server) = held(4);
    let server = server.client_memory(50_000).client_queue(1).listen(&new_uri()).build().unwrap();
    let [full, other] = [(); 2].map(|()| client(&[&server], RequireHardware));
    let mut pending = vec![full.submit(page(20_000)), full.submit(page(20_001))];
    let error = block_on(full.submit(page(20_002))).result.unwrap_err();
    assert!(error.kind() == ErrorKind::Unavailable && error.cause().contains("client_queue"));
    pending.push(other.submit(page(20_003)));
    wait_until(|| device.begun.lock().len() >= 2);
    device.begun.lock().sort_unstable();
    assert_eq!(*device.begun.lock(), [20_000, 20_003]);
    device.is_held.store(false, SeqCst);
    assert!(pending.into_iter().all(|pending| block_on(pending).result.is_ok()));
}

#[test]
fn limits_are_named_and_the_cpu_takes_over() {
    let bomb = Codec::new(wd_comp::Format::Gzip).unwrap().compress(&[0; 100_000]).unwrap();
    let mut room = vec![0; 200_000];
    for (server, name) in [
        (plain().max_output(99_999), "max_output"),
        (plain().client_memory(99_999), "and client_memory is"),
        (plain().memory(99_999), "and memory is"),
    ] {
        let server = server.listen(&new_uri()).build().unwrap();
        let error = client(&[&server], RequireHardware).decompress_into(&bomb, &mut room);
        let error = error.unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.cause().contains(name), "{error}");
        let written = client(&[&server], PreferHardware).decompress_into(&bomb, &mut room);
        assert_eq!(written.unwrap(), 100_000);
    }
    assert_eq!(
        plain().depth(0).listen(&new_uri()).build().unwrap_err().kind(),
        ErrorKind::InvalidSetting
    );
}

#[test]
fn a_draining_server_finishes_what_it_has_and_takes_no_more() {
    let (device, server) = held(1);
    let server = server.listen(&new_uri()).build().unwrap();
    let [early, late] = [(); 2].map(|()| client(&[&server], PreferHardware));
    let accepted = early.submit(page(100_000));
    wait_until(|| !device.begun.lock().is_empty());
    assert!(!server.drain(Duration::from_millis(1)));
    assert_eq!(block_on(late.submit(page(100))).driver, "cpu");
    device.is_held.store(false, SeqCst);
    assert!(server.drain(TIMEOUT));
    drop(server);
    assert_eq!(block_on(accepted).driver, "remote");
}

#[test]
fn a_server_with_nothing_to_offer_or_no_address_does_not_start() {
    let (_, server) = serving(Watched { shortest: 5000, ..Watched::default() }, 1);
    let error = server.clone().max_input(4999).listen(&new_uri()).build().unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.cause().contains("4999"), "{error}");
    assert!(server.clone().build().unwrap_err().cause().contains("needs an address"));
    server.max_input(5000).listen(&new_uri()).build().unwrap();
}

#[test]
fn what_a_busy_server_declines_goes_to_another() {
    let (device, busy) = held(1);
    let busy = busy.client_memory(50_000).client_queue(1).listen(&new_uri()).build().unwrap();
    let free = plain().listen(&new_uri()).build().unwrap();
    let gzip = client(&[&busy, &free], RequireHardware);
    gzip.engine().set_policy(OnDevice::new(busy.uri().to_string()));
    let pending = [gzip.submit(page(20_000)), gzip.submit(page(20_001))];
    await_arrival(&gzip);

    block_on(gzip.submit(page(20_002))).result.unwrap();
    gzip.compress(&[7; 20_003]).unwrap();
    let requests = |stats: Stats| stats.by_driver().iter().map(|(_, it)| it.requests).sum::<u64>();
    assert_eq!(requests(free.engine().stats()), 2);
    let (_, totals) =
        gzip.engine().stats().by_driver().into_iter().find(|(name, _)| *name == "remote").unwrap();
    assert_eq!(totals.fallbacks[Fallback::Declined], 2);
    device.is_held.store(false, SeqCst);
    assert!(pending.into_iter().all(|pending| block_on(pending).result.is_ok()));
}
