description: A C and C++ compiler, make and Python, for npm packages with a native add-on
packages: [g++, make, pkgconf, python3, python3-setuptools, libnode-dev]
env:
  # node-gyp would otherwise download Node's headers.
  npm_config_nodedir: /usr
