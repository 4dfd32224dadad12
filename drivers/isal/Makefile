# make OUT=FILE.so builds the plugin. A relative OUT starts from the folder that make runs in.
OUT ?= isal.so
CFLAGS ?= -O2
HERE := $(dir $(lastword $(MAKEFILE_LIST)))

# It always builds: OUT may hold spaces, which a target's name cannot.
.PHONY: plugin
plugin:
	@$(CC) $(CPPFLAGS) -E -include isa-l/igzip_lib.h -x c /dev/null >/dev/null || { \
	    echo "error: this needs a C compiler and ISA-L's headers: install libisal-dev" >&2; exit 1; }
	$(CC) -std=c11 -Wall -Wextra -shared -fPIC -fvisibility=hidden -pthread -I$(HERE)../plugin/include \
	    $(CPPFLAGS) $(CFLAGS) $(HERE)isal.c -o "$(OUT)" -Wl,-z,defs $(LDFLAGS) -lisal
