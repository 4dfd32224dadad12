//! Listing, opening, ioctls and mappings.

use libc::{EBUSY, EEXIST, EFAULT, EINVAL};
use wd_core::{
    ErrorKind,
    uacce::{Region, System},
};
use wd_driver_sim::{Model, Sim};

use crate::client::*;

#[test]
fn devices_are_listed_as_modelled() {
    let sim = Sim::builder()
        .device(Model::new().api(2).node(3).queues(5))
        .device(Model::new().api(5).unknown_node().sva(false))
        .build()
        .unwrap();
    let [old, new] = [0, 1].map(|index| sim.devices().remove(index).unwrap());
    assert!(sim.is_simulated());
    assert_eq!((&*old.api, old.node, old.free_queues), ("hisi_qm_v2", Some(3), Some(5)));
    assert!(old.has_sva() && old.offers("gzip") && !old.offers("deflate"));
    assert_eq!((&*new.name, &*new.api, new.node), ("hisi_zip-1", "hisi_qm_v5", None));
    assert!(!new.has_sva() && new.offers("deflate"));
}

#[test]
fn an_impossible_setting_is_named() {
    let new = Model::new;
    for (model, name) in
        [(new().api(1), "api"), (new().depth(1), "depth"), (new().queues(1025), "queues")]
    {
        let error = Sim::builder().device(model).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidSetting);
        assert!(error.to_string().contains(name), "{error}");
    }
}

#[test]
fn a_queue_is_free_only_after_close_and_both_unmaps() {
    let sim = machine(Model::new().queues(1));
    let zip = listed(&sim);
    let mut file = sim.open(&zip).unwrap();
    let dus = file.map(Region::Dus, zip.dus_size).unwrap();
    let mmio = file.map(Region::Mmio, zip.mmio_size).unwrap();
    drop((file, dus));
    assert_eq!((errno(sim.open(&zip)), listed(&sim).free_queues), (Some(EBUSY), Some(0)));
    drop(mmio);
    assert!(sim.open(&zip).is_ok());
    assert_eq!(sim.device(0).counters().opens, 2);
}

#[test]
fn a_region_has_one_mapping_of_the_right_size() {
    let sim = machine(Model::new());
    let zip = listed(&sim);
    let mut file = sim.open(&zip).unwrap();
    assert_eq!(errno(file.map(Region::Dus, zip.dus_size / 4)), Some(EINVAL));
    assert_eq!(errno(file.map(Region::Mmio, zip.mmio_size + 1)), Some(EINVAL));
    let dus = file.map(Region::Dus, zip.dus_size).unwrap();
    assert_eq!(errno(file.map(Region::Dus, zip.dus_size)), Some(EEXIST));
    drop(dus);
    assert!(file.map(Region::Dus, zip.dus_size).is_ok());
}

#[test]
fn ioctls_refuse_what_the_kernel_refuses() {
    let sim = machine(Model::new().old_kernel(true));
    let file = &mut *sim.open(&listed(&sim)).unwrap();
    assert_eq!(errno(ioctl(file, SET_QP_CTX, &mut [0, 0, 2, 0])), Some(EINVAL));
    assert_eq!(errno(ioctl(file, SET_QP_CTX, &mut [])), Some(EFAULT));
    assert_eq!(errno(ioctl(file, SET_QP_INFO, &mut [0; 16])), Some(EINVAL));
    ioctl(file, 0x5700, &mut []).unwrap();
    assert_eq!(errno(ioctl(file, 0x5700, &mut [])), Some(EINVAL));
    assert!(sim.violations().is_empty());

    ioctl(file, SET_QP_CTX, &mut [0, 0, 1, 0]).unwrap();
    assert!(sim.violations()[0].contains("after start"));
}

#[test]
fn a_queue_outlives_its_sim() {
    let mut client = Client::open(&machine(Model::new()), COMPRESS);
    assert_eq!(client.call(small())[3], 0);
}
