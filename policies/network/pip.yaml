# Lets pip and uv install from the indexes that the operator's own pip uses.
client: pip
methods: [GET, HEAD]
registry: https://pypi.org/simple/
downloads: [https://files.pythonhosted.org/]
env:
  PIP_DISABLE_PIP_VERSION_CHECK: "1"
