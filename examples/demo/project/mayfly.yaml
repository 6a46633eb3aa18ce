version: 1
name: fix-tax
agent:
  run: ./agent.sh
  prompt: Use the current tax rate
gate: node --test
secrets: [RATES_KEY]
network:
  allow:
    - { host: rates.example.com, methods: [GET], paths: ["/v1/**"] }
files:
  write: ["src/**"]
  protect: ["test/**"]
