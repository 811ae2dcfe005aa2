#!/bin/sh
# Usage: create-venv.sh PYTHON FOLDER
# Creates a virtual environment with pip, also where Debian has split ensurepip off into python3-venv.
set -eu
python=$1 folder=$2

if [ -z "$python" ]; then
    echo "Surgegate needs Python 3.11 or later. Install it, or name one: make PYTHON=/path/to/python"
    exit 1
fi
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
has_ensurepip() { "$python" -c 'import ensurepip' 2>/dev/null; }

if ! has_ensurepip && command -v apt-get >/dev/null; then
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    if [ -z "$sudo" ] || command -v sudo >/dev/null; then
        echo "Installing with ${sudo:+sudo }apt-get: python$version-venv"
        $sudo apt-get -qq update || true
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-remove "python$version-venv" || true
    fi
fi
if has_ensurepip; then
    exec "$python" -m venv "$folder"
fi
for client in micromamba mamba conda; do
    if command -v $client >/dev/null; then
        echo "Installing from conda-forge into $folder: python=$version"
        exec $client create --yes --quiet --prefix "$PWD/$folder" \
            --override-channels --channel conda-forge "python=$version" pip
    fi
done
echo "$python cannot create a virtual environment. Install python$version-venv, then try again."
exit 1
