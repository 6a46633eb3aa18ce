version: 1
name: sample
repo: { base: main, depth: 10 }
agent: { preset: claude-code, prompt: Make the tests pass., model: some-model, baseUrl: "https://llm.example.com/anthropic" }
planner: { run: ./plan.sh }
evaluator: { run: ./review.sh, image: browser, prompt: Click through it. }
setup: [npm ci]
setupInputs: [package*.json]
setupCache: true
services:
  db: { run: ./start-db.sh, ready: pg_isready, timeout: 2m, env: { PGPORT: "5433" } }
gate: [npm run lint, npm test]
prove: { kind: fails-without-fix, tests: ["test/**"] }
expect: changes
env: { CI: "true" }
secrets: [API_KEY, DB_PASSWORD]
network:
  allow:
    - docs.example.com
    - "*.cdn.example.com"
    - { host: api.example.com, methods: [GET, POST], paths: ["/v1/**"] }
    - { host: cache.example.com, port: 6379, protocol: tcp }
    - { host: db.example.com, port: 5432, protocol: postgres, database: app }
  setup: [{ preset: npm }]
  gate: [{ host: plain.example.com, protocol: http }]
  deny: [ads.cdn.example.com]
  providerTools: [search]
files:
  read: ["**"]
  hide: ["**/.env", "secrets/**"]
  write: ["src/**", "test/**"]
  protect: ["test/fixtures/**"]
  unprotect: []
policy: strict
trace: { gate: false }
budget: { time: 30m, diffLines: 500, diffFiles: 20, diffBytes: 1MB, requests: 5000, upload: 10MB, tokens: 2000000, usd: 5, attempts: 3 }
sandbox: { provisioner: auto, image: base, cpus: 2, memory: 2GiB, disk: 8GiB, processes: 1024 }
publish: { branch: "mayfly/{name}/{id}", squash: false, pullRequest: true, approval: [package.json], approvalExpires: 2d }
