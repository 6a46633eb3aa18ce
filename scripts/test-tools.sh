#!/bin/sh
# Installs the real servers and the browser that the tests start.
set -eu
cd "$(dirname "$0")/.."

# The tests start their own copy of a server, so the service that its package brings must not run.
install_server() {
  [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" != installed ] || return 0
  sh scripts/apt-install.sh "$1"
  shift
  [ -d /run/systemd/system ] || return 0
  if [ "$(id -u)" = 0 ]; then systemctl disable --now "$@"; else sudo systemctl disable --now "$@"; fi
}

if command -v apt-get >/dev/null; then
  { command -v psql && ls /usr/lib/postgresql/*/bin/initdb; } >/dev/null 2>&1 || install_server postgresql postgresql
  install_server openssh-server ssh.service ssh.socket
  sh scripts/apt-install.sh tinyproxy-bin chromium fonts-dejavu-core tmux iproute2 podman socat ripgrep strace zsh fish
  command -v systemd-analyze >/dev/null || sh scripts/apt-install.sh systemd
  command -v dockerd >/dev/null || install_server docker.io docker.service docker.socket
fi

has_tools() {
  for program in gitea vault uv actionlint temporal weed; do [ -x ".tools/bin/$program" ] || return 1; done
}

if ! has_tools; then
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/.tools" --override-channels --channel conda-forge \
      gitea=1.25 vault uv actionlint temporalio-cli seaweedfs
  else
    echo "micromamba is missing, so the tests that need Gitea, Vault, Temporal or an S3 server cannot run." >&2
    [ "${CI:-}" != true ]
  fi
fi

if [ ! -x .tools/kubernetes/bin/kube-apiserver ] && command -v micromamba >/dev/null; then
  micromamba create --quiet --yes --prefix "$PWD/.tools/kubernetes" --override-channels --channel conda-forge \
    kubernetes-server=1.34 kubernetes-client=1.34 etcd
fi

if [ "${MAYFLY_TEST_FULL:-}" = 1 ] && [ ! -x .tools/awscli/bin/aws ] && command -v micromamba >/dev/null; then
  micromamba create --quiet --yes --prefix "$PWD/.tools/awscli" --override-channels --channel conda-forge awscli
fi

# The package is tried on each Node that it supports.
if [ "${MAYFLY_TEST_FULL:-}" = 1 ] && command -v micromamba >/dev/null; then
  for major in 20 22 24; do
    [ "$(node -p 'parseInt(process.versions.node)')" = "$major" ] || [ -x ".tools/node$major/bin/node" ] ||
      micromamba create --quiet --yes --prefix "$PWD/.tools/node$major" --override-channels --channel conda-forge "nodejs=$major"
  done
fi
