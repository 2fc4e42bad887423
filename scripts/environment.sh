# Sourced by the other scripts. Makes a virtual environment from pinned versions, once.

root=$(cd "$(dirname "$0")/.." && pwd)

find_python() {
    for python in ${PYTHON:+"$PYTHON"} python3 python python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            return
        fi
    done
    echo "Roundtable needs Python 3.11 or newer. Install it, or set PYTHON to its path." >&2
    exit 1
}

create_venv() {
    find_python
    "$python" -m venv --clear "$1" >/dev/null 2>&1 && return
    # Debian's Python can lack ensurepip and still have a pip that installs into an environment.
    "$python" -m venv --clear --without-pip "$1" &&
        "$python" -m pip --python "$1/bin/python" install --quiet pip 2>/dev/null && return
    echo "Cannot make $1. Check that the folder is writable. On Debian or Ubuntu, install python3-venv." >&2
    exit 1
}

# make_environment FOLDER LOCK_FILE PIP_ARGUMENT...
make_environment() (
    cd "$root"
    venv=$1 lock=$2
    shift 2
    wanted="$root $* $(cat "$lock" pyproject.toml | cksum)"
    if [ "$(cat "$venv/installed" 2>/dev/null)" = "$wanted" ] && [ -x "$venv/bin/python" ]; then
        return
    fi
    echo "Setting up $venv. This takes a minute, once." >&2
    create_venv "$venv"
    install="$venv/bin/python -m pip install -qq --disable-pip-version-check --constraint $lock"
    $install --upgrade pip hatchling editables >&2
    $install --no-build-isolation "$@" >&2
    echo "$wanted" >"$venv/installed"
)

# install_npm_packages FOLDER. Without them, the tests that need them are skipped.
install_npm_packages() (
    cd "$root/$1"
    wanted=$(cksum <package-lock.json)
    if [ "$(cat node_modules/installed 2>/dev/null)" != "$wanted" ] && command -v npm >/dev/null; then
        npm ci --ignore-scripts --no-audit --no-fund >&2 || return 0
        echo "$wanted" >node_modules/installed
    fi
)
