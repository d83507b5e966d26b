#!/usr/bin/env bash
# Installs the wheel, then the last commit by its git URL, and runs the demo from each without torch.
# The wheel's has the backbone and everyday objects. The other is offline, and must say that it left them out.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$1" -m build --wheel --outdir "$scratch" "$root" >/dev/null
"$1" -m venv "$scratch/venv"
cd "$scratch"
export XDG_STATE_HOME="$scratch/state"

expected="success: the rubber duck is in the metal box"
for source in "$scratch"/*.whl "git+file://$root"; do
    venv/bin/pip install --quiet "$source"
    if venv/bin/python -c 'import torch' 2>/dev/null; then
        echo "a plain install must not bring torch" >&2
        exit 1
    fi
    venv/bin/vla demo --video demo.mp4 2>&1 | tee said.txt
    if grep -q Traceback said.txt; then exit 1; fi
    grep -q "$expected" said.txt
    test -s demo.mp4
    rm demo.mp4
    venv/bin/pip uninstall --quiet --yes vla-controller
    export HF_HUB_OFFLINE=1 HF_HUB_CACHE="$scratch/none"
    expected="left out: everyday objects"
done
