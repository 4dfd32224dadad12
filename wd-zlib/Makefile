# make install [PREFIX=DIR] [LIBDIR=DIR] [DESTDIR=DIR] [PROFILE=dev]
# The library goes into LIBDIR/wd, where the loader looks only if it is told to.
PREFIX ?= /opt/wd
LIBDIR ?= $(PREFIX)/lib
PROFILE ?= release
CARGO ?= cargo
CFLAGS ?= -O2 -Wall -Wextra

TARGET = $(or $(CARGO_TARGET_DIR),target)
# Cargo runs in the workspace's root, so a relative directory starts there.
BUILT = $(if $(filter /%,$(firstword $(TARGET))),,../)$(TARGET)/$(PROFILE:dev=debug)
OUT = $(BUILT)/zlib
# Tests share the workspace's build. Naming one package would change features, and rebuild it.
PACKAGES = $(if $(filter dev,$(PROFILE)),--workspace,-p wd-zlib)

# Naming the exports draws them out of the archive.
EXPORTS := $(shell sed -n 's/^[[:space:]]*\([A-Za-z0-9_]*\);$$/\1/p' link/libz.map) $(shell cat link/unversioned)

.PHONY: all install check-destination FORCE
all: $(OUT)/libz.so.1

$(BUILT)/libwd_zlib.a: FORCE
	cd .. && $(CARGO) build --profile $(PROFILE) $(PACKAGES)

# zlib's oldest functions have no version, so the version script cannot hide the rest with a wildcard.
# Instead, the archive becomes one object that shows only the exports.
# nodelete: threads keep codec state, whose destructors may run after a dlclose.
$(OUT)/libz.so.1: $(BUILT)/libwd_zlib.a $(wildcard link/*) Makefile
	mkdir -p $(OUT)
	$(CC) -c -fPIC $(CFLAGS) -o $(OUT)/shim.o link/shim.c
	@echo "link $@"
	@$(CC) -r -nostdlib -o $(OUT)/z.o -Wl,--gc-sections,--strip-debug,--force-group-allocation \
		$(EXPORTS:%=-Wl,-u,%) $(OUT)/shim.o $<
	@$(or $(OBJCOPY),objcopy) -R .llvmbc -R .llvmcmd $(EXPORTS:%=-G %) $(OUT)/z.o
	@$(CC) -shared -o $@ $(LDFLAGS) $(OUT)/z.o -Wl,-soname,libz.so.1,--version-script=link/libz.map \
		-Wl,--gc-sections,-Bsymbolic,-z,defs,-z,nodelete -pthread -ldl -lm

check-destination:
	$(if $(filter /%,$(firstword $(PREFIX))),,$(error PREFIX must be an absolute path, not "$(PREFIX)"))

install: check-destination all
	install -D -m 755 $(OUT)/libz.so.1 "$(DESTDIR)$(LIBDIR)/wd/libz.so.1"
