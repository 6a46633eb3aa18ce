#!/bin/sh
# Installs what Mayfly needs. Quick and silent when all of it is there.
set -eu
cd "$(dirname "$0")/.."

PACKAGES="git curl ca-certificates openssl openssh-client util-linux mount e2fsprogs
runc uidmap mmdebstrap debian-archive-keyring erofs-utils cpio"
[ "$(uname -m)" != x86_64 ] || PACKAGES="$PACKAGES qemu-system-x86"

node -e '
const [major, minor] = process.versions.node.split(".").map(Number);
if (major < 20 || (major === 20 && minor < 19)) {
  console.error(`Mayfly needs Node 20.19 or later, and this is ${process.version}.`);
  process.exit(1);
}'

if command -v apt-get >/dev/null; then
  missing=""
  for package in $PACKAGES; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
  done
  if [ -n "$missing" ]; then
    echo "Installing:$missing"
    as_root=""
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
  fi
elif ! command -v mmdebstrap >/dev/null || ! command -v runc >/dev/null; then
  echo "This machine has no apt-get. Install its equivalents of these Debian packages, then run this again:" >&2
  echo "$PACKAGES" >&2
  exit 1
fi

if [ ! -f node_modules/.package-lock.json ] || [ -n "$(find package-lock.json -newer node_modules/.package-lock.json)" ]; then
  npm ci --no-audit --no-fund
fi
