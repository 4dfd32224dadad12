# The published crates: what they must say about themselves, and their packages.

# Prints the metadata of each crate that is published.
published() { cargo metadata --format-version 1 --no-deps | jq '.packages[] | select(.publish != [])'; }

# Whether an SPDX expression can be met without copyleft. An unknown licence counts as copyleft.
is_permissive() {
    local word condition=
    for word in $(sed 's/ WITH LLVM-exception//g; s/[()]/ & /g; s|/| OR |g' <<<"$1"); do
        case $word in
        '(' | ')') condition+=$word ;;
        AND) condition+='&&' ;;
        OR) condition+='||' ;;
        0BSD | Apache-2.0 | BSD-[23]-Clause | BSL-1.0 | ISC | MIT | Unicode-3.0 | Unlicense | Zlib) condition+=1 ;;
        *) condition+=0 ;;
        esac
    done
    ((condition))
}

check_licences() {
    local crates crate licence
    crates=$(cargo metadata --format-version 1 --locked --all-features -q | jq -r '.packages[] | "\(.name) \(.license)"')
    while read -r crate licence; do
        is_permissive "$licence" || fail "the licence of $crate is not known to be permissive: $licence"
    done <<<"$crates"
}

check_metadata() {
    local gaps
    gaps=$(published | jq -r '. as $crate | "description", "license", "readme", "keywords", "categories", "rust_version"
        | select($crate[.] | length == 0) | "\($crate.name) has no \(.)"')
    [[ -z $gaps ]] || fail "$gaps"
}

# Packages each crate, and unpacks it in a folder of its own under the given one. Cargo then takes
# them from there, in place of the registry's.
unpack_packages() {
    local crates crate folder
    crates=$(published | jq -r .name)
    # Installing them verifies them.
    cargo package -q --locked --no-verify $(printf -- '-p %s ' $crates)
    printf '\n[patch.crates-io]\n' >>~/.cargo/config.toml
    for crate in $crates; do
        mkdir -p "$1/$crate"
        tar -xf "$CARGO_TARGET_DIR/package/$crate"-[0-9]*.crate -C "$1/$crate"
        folder=$(echo "$1/$crate"/*)
        cmp LICENSE "$folder/LICENSE"
        echo "$crate.path = \"$folder\"" >>~/.cargo/config.toml
    done
}

# Cargo falls back on the registry's crate of the same name if a package does not fit.
check_built_from() {
    local ours
    ours=$(cargo tree -q --edges normal --prefix none | grep '^wd-')
    if grep -vF "($1/" <<<"$ours"; then fail "the crates above are not from $1"; fi
}
