use super::*;

fn with<T>(variables: &[(&str, &str)], read: impl Fn(&Environment) -> T) -> T {
    read(&Environment(&|name| {
        variables.iter().find(|(other, _)| *other == name).map(|(_, value)| value.into())
    }))
}

fn server(variables: &[(&str, &str)]) -> Result<NodeBuilder> {
    with(&[variables, &[("OFI_INTERFACE", "lo")]].concat(), |environment| environment.server())
}

#[test]
fn empty_values_are_the_defaults() {
    let names = ["CRT_TIMEOUT", "CRT_CREDIT_EP_CTX", "CRT_CTX_NUM", "OFI_DOMAIN", "CRT_MRC_ENABLE"];
    let builder = with(&names.map(|name| (name, " \r")), |environment| environment.client());
    assert_eq!(format!("{:?}", builder.unwrap()), format!("{:?}", NodeBuilder::new()));
    assert_eq!(with(&[], |environment| environment.attach_dir()), PathBuf::from("/tmp"));
}

#[test]
fn untidy_values_read_like_clean_ones_and_later_calls_win() {
    let variables = [
        ("CRT_PHY_ADDR_STR", "\u{feff}OFI+Verbs; ofi_rxm\r"),
        ("OFI_INTERFACE", " LO\r"),
        ("OFI_PORT", "04000 "),
        ("CRT_TIMEOUT", "\t7\r\n"),
        ("CRT_CREDIT_EP_CTX", "+5"),
        ("CRT_CTX_SHARE_ADDR", "True"),
        ("CRT_CTX_NUM", " 3"),
        ("CRT_ATTACH_INFO_PATH", " /a b\r"),
    ];
    let builder = server(&variables).unwrap();
    let expected = NodeBuilder::new().timeout(Duration::from_secs(7)).credits(5).contexts(3);
    assert_eq!(format!("{builder:?}"), format!("{:?}", expected.listen("verbs://127.0.0.1:4000")));
    assert_eq!(builder.credits(9).settings.credits, 9);
    assert_eq!(with(&variables, |environment| environment.attach_dir()), PathBuf::from("/a b"));
}

#[test]
fn credits_are_always_bounded() {
    for (text, credits) in [("0", 256), ("1", 1), ("256", 256), ("257", 256)] {
        assert_eq!(server(&[("CRT_CREDIT_EP_CTX", text)]).unwrap().settings.credits, credits);
    }
}

#[test]
fn providers_become_schemes() {
    for provider in ["", "ofi+sockets", "ofi+tcp", "ofi+tcp;ofi_rxm"] {
        let builder = server(&[("CRT_PHY_ADDR_STR", provider)]).unwrap();
        assert_eq!(builder.uri.unwrap().unwrap(), "tcp://127.0.0.1:0");
    }
    let builder = server(&[("CRT_PHY_ADDR_STR", "ofi+psm2")]).unwrap();
    assert_eq!(builder.uri.unwrap().unwrap(), "psm2://127.0.0.1:0");
    let nodes = [(); 2].map(|()| server(&[("CRT_PHY_ADDR_STR", "sm")]).unwrap().build().unwrap());
    assert!(nodes.iter().all(|node| node.uri().unwrap().scheme() == "shm"));
}

#[test]
#[ignore = "needs libfabric"]
fn a_server_listens_on_its_interface_and_in_its_domain() {
    let node = server(&[("OFI_DOMAIN", "lo")]).unwrap().build().unwrap();
    assert!(node.uri().unwrap().address().starts_with("127.0.0.1:"));
    let error = server(&[("OFI_DOMAIN", "absent0")]).unwrap().build().unwrap_err();
    assert!(error.cause().contains("absent0"), "{error}");
}

#[test]
#[cfg(target_env = "gnu")]
fn glibc_takes_the_pin() {
    assert!(server(&[("CRT_ENABLE_MEM_PIN", "1")]).is_ok());
}

#[test]
fn a_server_needs_an_interface_only_if_it_is_given_no_address() {
    let builder = server(&[("OFI_INTERFACE", "")]).unwrap();
    let error = builder.clone().build().unwrap_err();
    assert!(error.cause().starts_with("OFI_INTERFACE: "), "{error}");
    builder.listen(&format!("shm://no-interface-{}", process::id())).build().unwrap();
}

#[test]
fn errors_name_the_variable() {
    for (name, value, why) in [
        ("CRT_PHY_ADDR_STR", "ofi+gni", "expected sm"),
        ("OFI_INTERFACE", "absent0", "lo"),
        ("OFI_PORT", "65536", "0 to 65535"),
        ("CRT_TIMEOUT", "0", "1 to 3600"),
        ("CRT_TIMEOUT", "1.5", "whole number"),
        ("CRT_CREDIT_EP_CTX", "-1", "whole number"),
        ("CRT_CTX_NUM", "257", "1 to 256"),
        ("CRT_CTX_SHARE_ADDR", "x\ny", "0 or 1"),
        ("CRT_MRC_ENABLE", "maybe", "0 or 1"),
        ("CRT_ENABLE_MEM_PIN", "maybe", "0 or 1"),
    ] {
        let error = server(&[(name, value)]).unwrap_err();
        assert!(error.cause().starts_with(&format!("{name}: {value:?}: ")), "{error}");
        assert!(error.cause().contains(why), "{error}");
    }
}
