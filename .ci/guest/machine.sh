# What the steps that boot a QEMU guest share. They set $work first.

root=$work/root
log=$work/serial.log
seconds_allowed=900

add_libraries_of() {
    local library
    for library in $(ldd "$1" | grep -o '/[^ ]*'); do
        cp --parents -L "$library" "$root"
    done
}

# Copies a program to a folder of the guest, and its shared libraries to their usual places.
add_program() {
    strip --strip-debug -o "$root/$2/$(basename "$1")" "$1"
    add_libraries_of "$1"
}

# Starts the guest's files with its `setup` script, and the test programs that `cargo test ARGS` builds.
# Usage: begin_root SETUP ARGS...
begin_root() {
    local programs program
    programs=$(cargo test --locked --workspace "${@:2}" --no-run --message-format=json-render-diagnostics |
        jq -r 'select(.profile.test) | .executable')
    rm -rf "$root"
    mkdir -p "$root"/{bin,dev,proc,sys,tests,tmp}
    cp /bin/busybox "$root/bin"
    cp .ci/guest/init "$root"
    cp "$1" "$root/setup"
    while read -r program; do add_program "$program" tests; done <<<"$programs"
}

# Runs the ignored tests whose names hold FILTER. Usage: run_guest KERNEL FILTER QEMU_OPTION...
run_guest() {
    local passed
    (cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initramfs"
    rm -f "$log"
    # On a busy host, the kernel's check of the timer fails and it panics.
    timeout --foreground -k 5 $seconds_allowed qemu-system-x86_64 -accel tcg -cpu max -m 1G "${@:3}" \
        -nodefaults -nic none -display none -no-reboot -serial "file:$log" \
        -kernel "$1" -initrd "$work/initramfs" \
        -append "console=ttyS0 loglevel=4 panic=-1 oops=panic no_timer_check transparent_hugepage=madvise FILTER=$2" ||
        echo "QEMU failed, or was stopped after $seconds_allowed s" >&2
    tr -d '\r' <"$log"

    # QEMU's exit code says nothing about the tests.
    passed=$(grep -ac '^guest: passed ' "$log" || true)
    ! grep -a '^guest: failed ' "$log" || fail "a test failed in the guest; see $log"
    grep -aq '^guest: finished' "$log" || fail "the guest did not finish; see $log"
    ((passed)) || fail "no test ran in the guest; see $log"
    echo "$passed tests passed in the guest"
}
