version: 1
agent:
  run: echo new > src/a.txt; echo done
  prompt: Replace the text.
gate: grep new src/a.txt
name: sample
policy: strict
network:
  allow:
    - api.example.com
sandbox:
  provisioner: runc
  memory: 512MiB
  disk: 1GiB
  processes: 512
