version: 1
name: shopping-list
agent:
  run: ./agent.sh
  prompt: Show how many items are left to buy
gate: node --test
evaluator:
  image: browser
  # Installed outside the workspace, so the commit has no say in what drives the browser.
  run: |
    cp -r review ~/review && cd ~/review
    npm install --no-package-lock --ignore-scripts --no-audit --no-fund && node click-through.js /workspace/app
network:
  allow: [{ preset: npm }]
files:
  write: ["app/**", "test/**"]
  protect: ["review/**"]
budget:
  attempts: 2
sandbox:
  memory: 2GiB
