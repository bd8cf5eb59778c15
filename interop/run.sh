#!/usr/bin/env bash
# Checks framefeed against real Datumaro, in both directions.
set -euo pipefail
cd "$(dirname "$0")/.."

old=$(interop/environment.sh 1.10)
current=$(interop/environment.sh current)
exec .venv/bin/python -m interop "$old" "$current" "$@"
