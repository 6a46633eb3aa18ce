#!/bin/sh
# Installs the real servers and the browser that the tests start.
set -eu
cd "$(dirname "$0")/.."

if command -v apt-get >/dev/null; then
  sh scripts/apt-install.sh postgresql tinyproxy-bin chromium fonts-dejavu-core tmux iproute2 openssh-server podman
  command -v dockerd >/dev/null || sh scripts/apt-install.sh docker.io
fi

if [ ! -x .tools/bin/gitea ] || [ ! -x .tools/bin/vault ]; then
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/.tools" --override-channels --channel conda-forge gitea=1.25 vault
  else
    echo "micromamba is missing, so the tests that need Gitea or Vault cannot run." >&2
    [ "${CI:-}" != true ]
  fi
fi
