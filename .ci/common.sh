# Shared by .ci/run and .ci/full.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Sample data that lives beside the checkout.
WD_SHARED=${WD_SHARED:-$(realpath ../shared)}
export WD_CORPUS=$WD_SHARED/corpus
export WD_VECTORS=$WD_SHARED/vectors
export WD_QM_FIXTURE_SCRIPT=$WD_SHARED/qm-model/mkfixture.sh
# .ci/run builds it.
export WD_QM_MODEL=$PWD/target/qm_model.so
# need_python_tools installs it.
export WD_PYTHON=$PWD/target/venv/bin/python

# A check builds once, and has no debugger.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=0

step() { printf '\n== %s (at %ds)\n' "$1" "$SECONDS"; }

fail() { echo "error: $1" >&2 && exit 1; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

refresh_package_lists() { as_root apt-get update -qq; }

# Installs those of the named Debian packages that are missing.
need_packages() {
    local package missing=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    refresh_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Makes WD_PYTHON, with the linters and all that the Python tests import.
need_python_tools() {
    need_packages python3 python3-venv
    [[ -x $WD_PYTHON ]] || python3 -m venv target/venv
    "$WD_PYTHON" -m pip install -q --disable-pip-version-check mypy numpy prometheus_client pytest pytest-timeout ruff
}

# Installs the oldest Rust that the workspace supports, for this machine and for aarch64. From here on,
# `cargo` is that toolchain's.
use_oldest_rust() {
    local version toolchain
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    toolchain=$PWD/target/rust-$version
    if [[ ! -e $toolchain/installed ]]; then
        command -v micromamba >/dev/null || fail "micromamba must be on PATH, to install Rust $version from conda-forge"
        rm -rf "$toolchain"
        micromamba create -y -q -p "$toolchain" --override-channels -c conda-forge \
            "rust=$version" "rust-std-aarch64-unknown-linux-gnu=$version"
        touch "$toolchain/installed"
    fi
    export CARGO=$toolchain/bin/cargo RUSTC=$toolchain/bin/rustc RUSTDOC=$toolchain/bin/rustdoc
    cargo() { "$CARGO" "$@"; }
}

# For a cargo command whose output never runs: its C libraries and macros then build much sooner.
unoptimised=(--config 'profile.dev.package."*".opt-level=0')
