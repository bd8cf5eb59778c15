#!/usr/bin/env bash
# Usage: interop/run_lerobot.sh PYTHON [SEED]
# Checks framefeed against real LeRobot. PYTHON's environment must have the `hosts` extra.
set -euo pipefail
cd "$(dirname "$0")/.."

export PYTHONPATH=$PWD/src HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 WANDB_MODE=disabled SVT_LOG=1
for version in 0.4.4 0.3.3; do
    python=$(interop/lerobot_environment.sh "$version" "$1")
    "$python" -m interop.lerobot_peer "${2:-$RANDOM}"
done
