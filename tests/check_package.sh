#!/usr/bin/env bash
# Installs what is given (a wheel, an sdist or a git URL) outside the checkout, with no extras, and
# runs the demo there from a cold cache.
set -euo pipefail
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
"${PYTHON:-python3}" -m venv "$place/venv"
"$place/venv/bin/python" -m pip install -q --no-compile "$1"
unset PYTHONDONTWRITEBYTECODE
cd "$place"
TEXELS_CACHE_DIR=cache venv/bin/texels demo
