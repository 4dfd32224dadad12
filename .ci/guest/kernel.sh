# Debian's kernel and the guest's modules. The packages are unpacked, never installed.

depends_on() { apt-cache depends "$1" | awk '$1 == "Depends:" { print $2 }' | grep -E "$2"; }

# Fills a folder with the kernel, its headers, and the source of uacce, which Debian does not build.
unpack_kernel() (
    refresh_package_lists
    image=$(depends_on linux-image-amd64 '^linux-image-')
    headers=${image/image/headers}
    header_parts=$(depends_on "$headers" '^linux-(headers|kbuild)-')
    source=$(depends_on linux-source '^linux-source-')

    rm -rf "$1"
    mkdir -p "$1/modules"
    cd "$1"
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$image" "$headers" $header_parts "$source"
    for package in linux-{headers,kbuild}-*.deb; do dpkg -x "$package" tree; done
    dpkg --fsys-tarfile "$image"_*.deb | tar -xO --wildcards './boot/vmlinuz-*' >vmlinuz
    dpkg --fsys-tarfile "$source"_*.deb | tar -xO "./usr/src/$source.tar.xz" >source.tar.xz
    tar -xOf source.tar.xz --occurrence "$source/drivers/misc/uacce/uacce.c" >modules/uacce.c
    rm ./*.deb source.tar.xz

    ln -s "tree/usr/src/$headers" headers
    # The packaged Makefile names /usr/src. With a vmlinux at hand, the build would want pahole.
    echo 'include $(dir $(realpath $(lastword $(MAKEFILE_LIST))))../'"${headers%-amd64}-common/Makefile" \
        >headers/Makefile
    rm -f headers/vmlinux
    touch unpacked
)

build_modules() {
    cp -p .ci/guest/{Kbuild,wd_test_device.c} "$1/modules"
    make -s -C "$1/headers" M="$1/modules" modules
}

# Fills a folder with the kernel and Debian's own modules.
unpack_image() (
    refresh_package_lists
    image=$(depends_on linux-image-amd64 '^linux-image-')
    rm -rf "$1"
    mkdir -p "$1"
    cd "$1"
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$image"
    dpkg -x "$image"_*.deb tree
    rm ./*.deb
    mv tree/boot/vmlinuz-* vmlinuz
    /sbin/depmod -b tree "${image#linux-image-}"
    touch unpacked
)

# The files of the named modules and of what they need, in the order to load them.
modules_for() {
    /sbin/modprobe -d "$1/tree" -S "$(ls "$1/tree/lib/modules")" -a --show-depends "${@:2}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }'
}
