# Shared by .ci/run and .ci/full.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Sample data that lives beside the checkout.
WD_SHARED=${WD_SHARED:-$(realpath ../shared)}
export WD_CORPUS=$WD_SHARED/corpus

step() { printf '\n== %s (at %ds)\n' "$1" "$SECONDS"; }

# Installs those of the named Debian packages that are missing.
need_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}
