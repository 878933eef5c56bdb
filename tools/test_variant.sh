#!/bin/bash
# Builds the extension another way, under build/, and runs tests on it.
# Usage: tools/test_variant.sh VARIANT [pytest arguments], in an environment that has the test extra.
set -euo pipefail
cd "$(dirname "$0")/.."
variant=$1
shift
folder=$PWD/build/$variant
warnings="-Wall -Wextra -Werror"

build() { python setup.py --quiet build --build-base "$folder" --build-lib "$folder/lib"; }

# Debian's Python for Arm and PyPI's wheels for it, unpacked without being installed.
fetch_arm_python() {
    local apt=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status=/dev/null
               -o "Dir::State::lists=$folder/lists" -o "Dir::Cache=$folder/cache" -o Debug::NoLocking=1)
    mkdir -p "$folder/lists/partial" "$folder/cache/archives/partial"
    apt-get "${apt[@]}" -qq update
    apt-get "${apt[@]}" -qq install --download-only --no-install-recommends "python$version" "libpython$version-dev" libstdc++6
    for package in "$folder"/cache/archives/*.deb; do dpkg -x "$package" "$folder/root"; done
    ln -sfr "$folder"/root/lib/aarch64-linux-gnu/ld-linux-aarch64.so.1 "$folder/root/lib/"
    pip install --quiet --target "$folder/packages" --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 hypothesis mpmath numpy pytest scipy threadpoolctl
}

export PYTHONPATH=$folder/lib
case $variant in
sixteen-lanes) # AVX-512's tiles and tails, on any CPU
    CFLAGS="$warnings -DFL_GENERIC_PIECES=4" build
    python -m pytest -k generic "$@"
    ;;
clang)
    CC=clang LDSHARED="clang -shared" CFLAGS=$warnings build
    python -m pytest "$@"
    ;;
address) # AddressSanitizer and UndefinedBehaviorSanitizer
    CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-wrapv" build
    LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
        python -m pytest --capture=sys "$@"
    ;;
threads) # ThreadSanitizer, on the pool alone
    mkdir -p "$folder"
    gcc $warnings -O1 -g -fsanitize=thread -pthread -Icsrc tests/native/pool_stress.c csrc/runtime/pool.c -o "$folder/pool_stress"
    TSAN_OPTIONS=halt_on_error=1 setarch -R "$folder/pool_stress"
    ;;
arm) # NEON, under qemu-user
    version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')
    [ -d "$folder/packages" ] || fetch_arm_python
    CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" _PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so \
        CFLAGS="$warnings -I$folder/root/usr/include/python$version -idirafter $folder/root/usr/include" build
    PYTHONPATH=$folder/lib:$folder/packages PYTHONHOME=$folder/root/usr \
        qemu-aarch64 -cpu cortex-a72 -L "$folder/root" "$folder/root/usr/bin/python$version" -m pytest -k neon "$@"
    ;;
*)
    echo "unknown variant: $variant" >&2
    exit 2
    ;;
esac
