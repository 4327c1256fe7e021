# shellcheck shell=bash
# How the scripts install things: Debian's packages system-wide, conda-forge's into the user's cache.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/tidemark
mkdir -p "$cache"

have() { command -v "$1" >/dev/null; }

fail() {
  echo "$1" >&2
  exit 1
}

# Runs a command as root.
privileged() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# apt_update PACKAGE...
apt_update() {
  have apt-get || fail "Please install your system's equivalent of these Debian packages: $*"
  privileged apt-get update -qq
}

# debian PACKAGE...
debian() {
  apt_update "$@"
  privileged env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-upgrade "$@"
}

# debian_unpack PREFIX PACKAGE: only its files, so that it enables and starts no service.
debian_unpack() {
  apt_update "$2"
  mkdir -p "$1"
  (cd "$1" && apt-get download -qq "$2" && dpkg-deb -x ./*.deb . && rm ./*.deb)
}

# conda PREFIX PACKAGE...
conda() {
  have micromamba || fail "Please install micromamba (https://mamba.readthedocs.io), to fetch: ${*:2}"
  micromamba create -q -y --override-channels -c conda-forge -p "$@"
}
