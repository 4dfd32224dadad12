# make install [PREFIX=DIR] [LIBDIR=DIR] [DESTDIR=DIR] [PROFILE=dev] [REPLACE_UADK=1]
# install-uadk and install-transfer each install one of the two interfaces.
# The default is beside an installed UADK, whose crypto library needs its own libwd.
PREFIX ?= /opt/wd
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
PROFILE ?= release
CARGO ?= cargo
OBJCOPY ?= objcopy
CFLAGS ?= -O2 -Wall -Wextra

# The release of UADK that we match, which is what programs ask pkg-config about.
UADK_VERSION = 2.10
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../Cargo.toml)
TARGET = $(or $(CARGO_TARGET_DIR),target)
# Cargo runs in the workspace's root, so a relative directory starts there.
BUILT = $(if $(filter /%,$(firstword $(TARGET))),,../)$(TARGET)/$(PROFILE:dev=debug)
OUT = $(BUILT)/uadk
# Tests share the workspace's build. Naming one package would change features, and rebuild it.
PACKAGES = $(if $(filter dev,$(PROFILE)),--workspace,-p wd-capi -p wd-transfer)

# Naming the exports draws them out of the archive.
EXPORTS := $(shell sed -n 's/^[[:space:]]*\([a-z_]*\);$$/\1/p' link/libwd.map) \
	$(addprefix wd_private_,$(shell grep ^FORWARD link/forwarders.c | grep -o 'wd_[a-z0-9_]*,' | tr -d ,))

TRANSFER_EXPORTS := $(shell sed -En 's/^(int |const char \*)(wdt_[a-z_]*).*/\2/p' transfer/include/wd_transfer.h)

ARCHIVES = $(OUT)/libwd.a $(OUT)/libwd_comp.a $(OUT)/libhisi_zip.a

.PHONY: all install install-uadk install-transfer check-prefix check-destination cargo
all: $(OUT)/libwd.so.2 $(OUT)/libwd_comp.so.2 $(ARCHIVES) $(OUT)/libwd_transfer.so.1

cargo:
	cd .. && $(CARGO) build --profile $(PROFILE) $(PACKAGES)

$(BUILT)/libwd_capi.a $(BUILT)/libwd_transfer.a: cargo ;

# nodelete: the engine's threads may outlive a dlclose.
$(OUT)/libwd.so.2: $(BUILT)/libwd_capi.a link/libwd.map link/forwarders.c Makefile
	mkdir -p $(OUT)
	@echo "link $@"
	@$(CC) -shared -o $@ $(LDFLAGS) -Wl,-soname,libwd.so.2,--version-script=link/libwd.map \
		-Wl,--gc-sections,--strip-debug,-z,defs,-z,nodelete $(EXPORTS:%=-Wl,-u,%) \
		$< -pthread -ldl -lm

$(OUT)/libwd_comp.so.2: link/forwarders.c link/libwd_comp.map $(OUT)/libwd.so.2 $(wildcard include/uadk/*)
	$(CC) -shared -fPIC -fno-plt -Iinclude $(CFLAGS) -o $@ $(LDFLAGS) $< -Wl,--no-as-needed $(OUT)/libwd.so.2 \
		-Wl,-soname,libwd_comp.so.2,--version-script=link/libwd_comp.map,-z,defs,-rpath,'$$ORIGIN'

$(OUT)/libwd_transfer.so.1: $(BUILT)/libwd_transfer.a link/libwd_transfer.map transfer/include/wd_transfer.h Makefile
	mkdir -p $(OUT)
	@echo "link $@"
	@$(CC) -shared -o $@ $(LDFLAGS) -Wl,-soname,libwd_transfer.so.1,--version-script=link/libwd_transfer.map \
		-Wl,--gc-sections,--strip-debug,-z,defs,-z,nodelete $(TRANSFER_EXPORTS:%=-Wl,--require-defined,%) \
		$< -pthread -ldl -lm

# One object that shows only the exports, so that a program can link its own zstd, LZ4 or Rust code.
$(OUT)/libwd.a: $(BUILT)/libwd_capi.a link/libwd.map link/forwarders.c Makefile
	mkdir -p $(OUT)
	@echo "link $@"
	@$(CC) -r -nostdlib -o $(OUT)/wd.o -Wl,--gc-sections,--strip-debug,--force-group-allocation \
		$(EXPORTS:%=-Wl,-u,%) $<
	@$(OBJCOPY) -R .llvmbc -R .llvmcmd $(EXPORTS:%=-G %) $(OUT)/wd.o
	rm -f $@ && $(AR) rcs $@ $(OUT)/wd.o

$(OUT)/libwd_comp.a: link/forwarders.c $(wildcard include/uadk/*)
	mkdir -p $(OUT)
	$(CC) -c -fPIC -Iinclude $(CFLAGS) -o $(OUT)/wd_comp.o $<
	rm -f $@ && $(AR) rcs $@ $(OUT)/wd_comp.o

# Programs name UADK's driver when they link statically. Ours is part of libwd.
$(OUT)/libhisi_zip.a:
	mkdir -p $(OUT)
	$(AR) rcs $@

# $(call describe,NAME,DESCRIPTION,VERSION,REQUIRES)
describe = printf '%s\n' 'prefix=$(PREFIX)' 'libdir=$(LIBDIR)' 'includedir=$(INCLUDEDIR)' '' \
	'Name: lib$1' 'Description: $2' 'Version: $3' 'Requires: $4' \
	'Libs: -L"$${libdir}" -l$1' 'Libs.private: -pthread -ldl -lm' \
	'Cflags: -I"$${includedir}"' >"$(DESTDIR)$(LIBDIR)/pkgconfig/lib$1.pc"

check-prefix:
	$(if $(filter /%,$(firstword $(PREFIX))),,$(error PREFIX must be an absolute path, not "$(PREFIX)"))

check-destination: check-prefix
	@[ "$(REPLACE_UADK)" = 1 ] || link/check-destination "$(DESTDIR)$(LIBDIR)" "$(DESTDIR)$(INCLUDEDIR)"

install: install-uadk install-transfer

install-uadk: check-destination $(OUT)/libwd.so.2 $(OUT)/libwd_comp.so.2 $(ARCHIVES)
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(INCLUDEDIR)/uadk"
	install -m 644 include/uadk/*.h "$(DESTDIR)$(INCLUDEDIR)/uadk"
	install -m 755 $(OUT)/libwd.so.2 $(OUT)/libwd_comp.so.2 "$(DESTDIR)$(LIBDIR)"
	install -m 644 $(ARCHIVES) "$(DESTDIR)$(LIBDIR)"
	ln -sf libwd.so.2 "$(DESTDIR)$(LIBDIR)/libwd.so"
	ln -sf libwd_comp.so.2 "$(DESTDIR)$(LIBDIR)/libwd_comp.so"
	@$(call describe,wd,UADK devices and pools on wd,$(UADK_VERSION),)
	@$(call describe,wd_comp,UADK compression on wd,$(UADK_VERSION),libwd)

install-transfer: check-prefix $(OUT)/libwd_transfer.so.1
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 transfer/include/wd_transfer.h "$(DESTDIR)$(INCLUDEDIR)"
	install -m 755 $(OUT)/libwd_transfer.so.1 "$(DESTDIR)$(LIBDIR)"
	ln -sf libwd_transfer.so.1 "$(DESTDIR)$(LIBDIR)/libwd_transfer.so"
	@$(call describe,wd_transfer,Chunked transfers between processes and machines,$(VERSION),)
