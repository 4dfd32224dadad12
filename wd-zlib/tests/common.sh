# Shared by `run` and `programs`: installs a debug build, and makes a model device. Ends in an empty folder.
set -euo pipefail
tests=$(realpath "$(dirname "$0")")
cd "$tests/../.."
model=${WD_SHARED:-$PWD/../shared}/qm-model
unset "${!WD_ZLIB_S@}" WD_ZLIB_THREADS WD_ENGINE WD_VERIFY QM_MODEL_ROOT

# Outside the checkout, so that a server which drops root can read it.
out=$(mktemp -d)
chmod 755 "$out"
trap 'rm -rf "$out"' EXIT
make -s -C wd-zlib install PROFILE="${PROFILE:-dev}" PREFIX="$out"
library=$out/lib/wd/libz.so.1
cd "$out"

# The model compresses with zlib, so it gets a copy of its own.
cc -O2 -shared -fPIC -Wl,-z,now,--exclude-libs,ALL "$model/qm_model.c" -o model.so -l:libz.a -ldl -pthread
"$model/mkfixture.sh" "$out/fixture" >/dev/null

on_cpu=(env LD_LIBRARY_PATH="$out/lib/wd")
on_device=(env LD_PRELOAD="$out/model.so $library" QM_MODEL_ROOT="$out/fixture" QM_MODEL_ABORT=1 WD_ENGINE=hardware)

fail() { echo "FAILED: $1" >&2 && exit 1; }

# shows PATTERN FILE: the statistics in FILE have such a line.
shows() { grep -Eq "$1" "$2" || { tail -n 20 "$2" >&2 && fail "no line has '$1'"; }; }
