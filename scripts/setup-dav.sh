# shellcheck shell=bash disable=SC2154
# The WebDAV and tus clients that the tests and the benchmarks run. scripts/setup sources this.

[ -x "$cache/rclone/bin/rclone" ] || conda "$cache/rclone" rclone

if [ "$1" = bench ]; then
  mkdir -p "$cache/peers"
  ln -sf "$cache/rclone/bin/rclone" "$cache/peers/rclone"
  return
fi

[ -x "$cache/litmus/usr/bin/litmus" ] || debian_unpack "$cache/litmus" litmus
compgen -G '/usr/lib/*/libneon-gnutls.so.27' >/dev/null || debian libneon27-gnutls

if ! compgen -G "$cache/tuspy/lib/*/site-packages/tusclient" >/dev/null; then
  python3 -c 'import ensurepip' 2>/dev/null || debian python3-venv
  python3 -m venv "$cache/tuspy"
  "$cache/tuspy/bin/pip" install -q 'tuspy~=1.1'
fi
