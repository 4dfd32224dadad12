use wd_comp::{Codec, Engine, Format, Preference, drivers::Zip, policy::OnDevice};
use wd_driver_plugin::Plugin;
use wd_driver_sim::{Fault, Model, Sim};

use super::{PluginBuildDir, deflate, successes};

fn claim(name: &str, preference: Preference) -> (Sim, Codec) {
    let devices = Sim::builder().device(Model::new()).device(Model::new().node(1).depth(4));
    let (sim, build_dir) = (devices.build().unwrap(), PluginBuildDir::new());
    let file = build_dir.build(include_str!("claimant.c"), &[&format!("CLAIM={name:?}")]);
    let plugin = Plugin::load(file).unwrap().on(sim.clone());
    let engine = Engine::builder().driver(plugin.compression()).driver(Zip::on(sim.clone()));
    (sim, deflate(engine.policy(OnDevice::new("hisi_zip-1")), preference).unwrap())
}

fn hardware(codec: &Codec) -> Vec<String> {
    let devices = codec.engine().stats().contexts.into_iter().map(|context| context.device);
    let mut devices: Vec<_> = devices
        .filter(|device| device.is_simulated)
        .map(|device| format!("{} {} {:?}", device.driver, device.name, device.node))
        .collect();
    devices.dedup();
    devices
}

#[test]
fn a_plugin_drives_the_device_that_it_claims() {
    let (sim, codec) = claim("hisi_zip-1", Preference::PreferHardware);
    assert_eq!(hardware(&codec), ["hisi_zip hisi_zip-0 Some(0)", "claimant hisi_zip-1 Some(1)"]);
    let judge = Codec::new(Format::Deflate).unwrap();
    let round_trip = |byte| {
        assert_eq!(
            judge.decompress(&codec.compress(&[byte; 4096]).unwrap()).unwrap(),
            [byte; 4096]
        );
    };
    (0..10).for_each(round_trip);
    assert_eq!(successes(codec.engine()), [("claimant", 10)]);
    assert_eq!(sim.device(1).counters().descriptors, 10);
    assert!(sim.violations().is_empty(), "{:?}", sim.violations());

    sim.device(1).inject(Fault::Remove);
    round_trip(11);
    assert_eq!(successes(codec.engine()), [("claimant", 10), ("cpu", 1)]);
    drop(codec);
    assert_eq!(sim.device(1).counters().open_queues, 0);
}

#[test]
fn a_kernel_driver_s_name_claims_all_its_devices() {
    let (_sim, codec) = claim("hisi_zip", Preference::Auto);
    assert_eq!(hardware(&codec), ["claimant hisi_zip-0 Some(0)", "claimant hisi_zip-1 Some(1)"]);
}

#[test]
fn a_claim_of_an_absent_device_is_reported() {
    let (_sim, codec) = claim("acme-0", Preference::Auto);
    let unusable = codec.engine().stats().unusable;
    assert_eq!(unusable[0].cause(), "claimant claims acme-0, and there is no such uacce device");
}
