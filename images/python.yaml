description: Python 3 with pip and venv
packages: [python3, python3-pip, python3-venv, python-is-python3]
env:
  # The root is read-only, so packages go into a virtual environment: `python3 -m venv ~/.venv`.
  PATH: /home/agent/.venv/bin:/home/agent/.local/bin
  PYTHONDONTWRITEBYTECODE: "1"
