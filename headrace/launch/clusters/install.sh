#!/usr/bin/env bash
# Gives a node one Python, to the patch level, with Headrace and its pins. `ray up` runs it.
# It needs python3 with pip, and no root.
set -euo pipefail
python=${1:?usage: install.sh PYTHON_VERSION [EXTRA,...]}
venv=~/headrace-venv
cd "$(dirname "$0")/../../.."

extras=cluster${2:+,$2}
if nvidia-smi >/dev/null 2>&1; then
  extras+=,cuda
fi

uv=~/.headrace-uv/bin/uv
if [[ ! -x $uv ]]; then
  python3 -m pip install --quiet --target ~/.headrace-uv --constraint constraints.txt uv
fi
if [[ $("$venv/bin/python" --version 2>/dev/null) != "Python $python" ]]; then
  "$uv" venv --clear --python "$python" "$venv"
fi
# The version number stays the same from commit to commit, so only a reinstall takes new code.
"$uv" pip install --python "$venv" --compile-bytecode --constraint constraints.txt \
  --reinstall-package headrace ".[$extras]"

# `ray up`, `ray exec` and `ray down` read this file before each command.
line="export PATH=\"$venv/bin:\$PATH\" RAY_AUTH_MODE=token"
grep -qxF "$line" ~/.bashrc 2>/dev/null || printf '\n%s\n' "$line" >>~/.bashrc
