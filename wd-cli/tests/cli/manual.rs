use crate::sandbox::Sandbox;

#[test]
fn completions_and_the_man_page_know_the_options() {
    let dir = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        assert!(dir.wd(&format!("completions {shell}")).prints().contains("max-output"));
    }
    dir.wd("completions nonsense").exits(1, "possible values");
    let page = dir.wd("man").prints();
    assert!(
        page.contains(".TH wd 1")
            && page.contains(r"max\-output")
            && page.contains("WD BENCH COMP")
    );
}
