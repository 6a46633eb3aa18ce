# Lets pip and uv install from the indexes that the operator's own pip uses.
client: pip
methods: [GET, HEAD]
env:
  PIP_DISABLE_PIP_VERSION_CHECK: "1"
