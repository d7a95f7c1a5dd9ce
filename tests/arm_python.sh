#!/usr/bin/env bash
# Makes FOLDER/python: an ARM Python with firstword's base dependencies, which qemu-user runs as a Raspberry Pi 5's core.
# For Debian 12 on x86, with the packages qemu-user and mmdebstrap.
set -euo pipefail
folder=$(realpath "$1") root=$(realpath "$(dirname "$0")/..")
mmdebstrap --quiet --variant=extract --architectures=arm64 --include=python3,libstdc++6,libgomp1 \
    bookworm "$folder/system" "http://deb.debian.org/debian"
"$root/.venv/bin/pip" install --quiet --target "$folder/packages" --only-binary :all: --python-version 3.11 \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 av numba onnxruntime pydantic rich safetensors
# The emulator would show the host's description of its CPU, unless the ARM system has its own.
mkdir -p "$folder/system/proc"
for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor\t: %d\nFeatures\t: fp asimd crc32 atomics fphp asimdhp asimddp\nCPU implementer\t: 0x41\n' "$core"
    printf 'CPU architecture: 8\nCPU variant\t: 0x4\nCPU part\t: 0xd0b\nCPU revision\t: 1\n\n'
done >"$folder/system/proc/cpuinfo"
cat >"$folder/python" <<SCRIPT
#!/bin/sh
export PYTHONPATH="$root/src:$folder/packages" PYTHONHOME="$folder/system/usr"
exec qemu-aarch64 -cpu cortex-a76 -L "$folder/system" "$folder/system/usr/bin/python3.11" "\$@"
SCRIPT
chmod +x "$folder/python"
