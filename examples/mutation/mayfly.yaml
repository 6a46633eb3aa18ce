version: 1
name: free-shipping
agent:
  run: ./agent.sh
  prompt: Make shipping free from 50 euros, with tests
setup: npm install --no-package-lock --ignore-scripts --no-audit --no-fund
gate:
  - node --test
  - ./mutate.sh
network:
  setup: [{ preset: npm }]
files:
  # Not mutate.sh, stryker.conf.json or package.json, which say how the work is judged.
  write: ["src/**", "test/**"]
budget:
  attempts: 2
