# shellcheck shell=bash
# What tests and lints the web app. Building it needs none of this. `scripts/setup` sources it.

web_packages() {
  have node || debian nodejs
  have npm || debian npm
  node -e 'process.exit(zlib.crc32 ? 0 : 1)' ||
    fail "The web app's tests and linters need Node.js 20.15 or later: https://nodejs.org"
  # npm leaves this copy of the lock file after each install.
  [ web/node_modules/.package-lock.json -nt web/package-lock.json ] ||
    npm ci --prefix web --ignore-scripts --no-audit --no-fund
}

web_browser() {
  [ -n "${CHROMIUM:-}" ] || have chromium || have chromium-browser || debian chromium fonts-dejavu-core
}

case ${1:-} in
test | bench) web_packages; web_browser ;;
lint) web_packages ;;
esac
