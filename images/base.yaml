description: Debian 13 with a shell, git, curl, Node and npm
suite: trixie
packages:
  # What Mayfly itself runs in a sandbox.
  - bash
  - coreutils
  - dnsmasq-base
  - git
  - iproute2
  - openssh-server
  - perl-base
  - strace
  - util-linux
  # For the agent.
  - apt
  - ca-certificates
  - curl
  - nodejs
  - npm
  - openssl
  - procps
