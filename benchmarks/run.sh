#!/usr/bin/env bash
# Usage: benchmarks/run.sh [FOLDER] [options]; --help lists them.
# Sets up the peers in .venv-peers if need be, then runs the benchmark there.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
env=$root/.venv-peers
python=$env/bin/python
requirements=$root/benchmarks/requirements.txt

[ -x "$python" ] || "${PYTHON:-python3}" -m venv "$env"
if ! cmp -s "$requirements" "$env/requirements.txt"; then
    echo "Installing the peers into .venv-peers (several GB, once)." >&2
    "$python" -m pip install --quiet --requirement "$requirements" --editable "$root"
    cp "$requirements" "$env/requirements.txt"
fi

# TorchCodec brings no FFmpeg of its own. Version 8 is the generation that PyAV carries.
if [ ! -e "$env/ffmpeg/bin/ffmpeg" ]; then
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$env/ffmpeg" --channel conda-forge 'ffmpeg=8'
    else
        echo "micromamba is not on PATH, so TorchCodec gets the system's FFmpeg libraries, which" \
            "must be installed and may be slower than FFmpeg 8. Install micromamba for a fair run." >&2
    fi
fi

packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
export LD_LIBRARY_PATH=$env/ffmpeg/lib:$packages/video_reader_rs.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}
export OMP_NUM_THREADS=1
exec "$python" -m benchmarks "$@"
