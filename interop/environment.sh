#!/usr/bin/env bash
# Usage: interop/environment.sh 1.10|current
# Installs that Datumaro in an environment of its own if need be, and prints its interpreter.
# Datumaro 1.10 needs Python 3.11; PYTHON chooses the interpreter.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
env=$root/.venv-datumaro-$1
requirements=$root/interop/datumaro-$1.txt
install() { "$env/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2; }

if ! cmp -s "$requirements" "$env/requirements.txt"; then
    echo "Installing Datumaro ($1) into $env." >&2
    [ -x "$env/bin/python" ] || "${PYTHON:-python3}" -m venv "$env"
    install --no-warn-conflicts --requirement "$requirements"
    if [ "$1" = 1.10 ]; then install --no-deps datumaro==1.10.0; fi
    cp "$requirements" "$env/requirements.txt"
fi
echo "$env/bin/python"
