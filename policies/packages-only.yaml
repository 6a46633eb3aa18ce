version: 1
description: No phase may reach anything but the operator's package mirrors.
network:
  allow:
    - preset: npm
    - preset: apt
    - preset: pip
    - preset: go
    - preset: cargo
    - preset: maven
