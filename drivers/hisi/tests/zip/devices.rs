use wd_core::{
    Buffer, ErrorKind, Request,
    comp::{Format, Setup, Task},
    uacce::System,
};
use wd_driver_hisi::{Direct, Zip};
use wd_driver_sim::{Model, Sim};

use crate::rig::Rig;

#[test]
fn a_device_without_sva_is_listed_with_its_cause_beside_a_good_one() {
    let sim = Sim::builder().device(Model::new().sva(false)).device(Model::new()).build().unwrap();
    let zip = Zip::on(sim.clone());
    let error = zip.devices().remove(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.cause().starts_with("hisi_zip-0") && error.cause().contains("no SVA"), "{error}");
    assert_eq!(zip.first_device().unwrap().description().name, "hisi_zip-1");
    assert_eq!(sim.device(0).counters().opens, 0);
}

#[test]
fn unknown_interfaces_and_algorithms_are_refused() {
    let good = Rig::api(3).sim.devices().remove(0).unwrap();
    Zip::check(&good).unwrap();
    for api in ["hisi_qm_v1", "other_v3", ""] {
        let mut device = good.clone();
        device.api = api.into();
        assert!(Zip::check(&device).unwrap_err().cause().contains("not hisi_qm_v2 or later"));
    }
    let mut device = good;
    device.algorithms = vec!["lz77_zstd".into()];
    assert!(Zip::check(&device).unwrap_err().cause().contains("offers none"));
}

#[test]
fn direct_mode_refuses_what_the_device_lacks() {
    let rig = Rig::api(2);
    let refusal = |format, level, task| {
        let mut setup = Setup::new(format);
        setup.level = level;
        Direct::open(&rig.device, setup, task).err().map(|error| error.kind())
    };
    let by_level = [0, 1, 6, 7].map(|level| refusal(Format::Gzip, level, Task::Compress));
    let unsupported = Some(ErrorKind::Unsupported);
    assert_eq!(by_level, [unsupported, None, None, unsupported]);
    assert_eq!(refusal(Format::Gzip, 9, Task::Decompress), None);
    assert_eq!(refusal(Format::Gzip, 99, Task::Compress), Some(ErrorKind::InvalidSetting));
    assert_eq!(refusal(Format::Deflate, 6, Task::Decompress), unsupported);
    assert_eq!(refusal(Format::Zstd, 3, Task::Compress), unsupported);
    assert_eq!(refusal(Format::Gzip, 6, Task::Decode), unsupported);
    assert_eq!(rig.counters().open_queues, 0);

    let mut request = Request::decompress(vec![1], Buffer::default());
    let error = rig.open(Format::Gzip, Task::Compress).run(&mut request).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidSetting);
}
