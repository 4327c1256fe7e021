# shellcheck shell=bash
# How the scripts install things: Debian's packages system-wide, conda-forge's into the user's cache.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/tidemark
mkdir -p "$cache"

have() { command -v "$1" >/dev/null; }

fail() {
  echo "$1" >&2
  exit 1
}

# debian PACKAGE...
debian() {
  have apt-get || fail "Please install your system's equivalent of these Debian packages: $*"
  local root=()
  [ "$(id -u)" = 0 ] || root=(sudo)
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# conda PREFIX PACKAGE...
conda() {
  have micromamba || fail "Please install micromamba (https://mamba.readthedocs.io), to fetch: ${*:2}"
  micromamba create -q -y --override-channels -c conda-forge -p "$@"
}
