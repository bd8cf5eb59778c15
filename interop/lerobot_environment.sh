#!/usr/bin/env bash
# Usage: interop/lerobot_environment.sh 0.4.4|0.3.3 PYTHON
# Installs that LeRobot in an environment of its own if need be, and prints its interpreter.
# PyTorch, TorchCodec and framefeed's dependencies are borrowed from PYTHON's environment.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
env=${LEROBOT_ENVIRONMENTS:-$root}/.venv-lerobot-$1
requirements=$root/interop/lerobot-$1.txt
install() { "$env/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2; }
packages() { "$1" -c 'import sysconfig; print(sysconfig.get_path("platlib"))'; }

[ -x "$env/bin/python" ] || "$2" -m venv "$env"
borrowed=$(packages "$env/bin/python")/borrowed.pth
if ! cmp -s "$requirements" "$env/requirements.txt"; then
    echo "Installing LeRobot $1 into $env." >&2
    rm -f "$borrowed"
    install --no-warn-conflicts --requirement "$requirements"
    install --no-deps "lerobot==$1" 'accelerate>=1.10,<2' safetensors
    cp "$requirements" "$env/requirements.txt"
fi
packages "$2" > "$borrowed"
echo "$env/bin/python"
