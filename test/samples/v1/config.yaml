version: 1
repos: ["https://git.example.com/acme/*"]
trustedTasks: [/srv/tasks]
secrets:
  API_KEY: { from: { env: API_KEY }, hosts: [api.example.com], header: x-api-key, repos: ["https://git.example.com/acme/app"] }
  FILE_KEY: { from: { file: key.txt }, hosts: ["*.example.com"] }
  COMMAND_KEY: { from: { command: ./key.sh }, hosts: [api.example.com] }
  DB_PASSWORD: { from: { vault: { path: database/creds/app, field: password, userField: username } }, hosts: [db.example.com] }
vault: { address: "https://vault.example.com", auth: { appRole: { roleId: mayfly, secretId: { env: SECRET_ID } } } }
agents:
  claude-code: { model: some-model }
models: { hosts: [llm.example.com], prices: { some-model: { input: 3, output: 15 } } }
forges:
  - { host: hub.example.com, type: github, app: { id: 123, key: { file: app.pem } } }
  - { host: lab.example.com, type: gitlab, token: { env: LAB_TOKEN } }
  - { host: git.example.com, type: gitea, user: bot, password: { env: GITEA_PASSWORD } }
  - { host: plain.example.com, type: git, token: { env: GIT_TOKEN } }
upstream:
  connectTo: { "api.example.com:443": "127.0.0.1:8443" }
  allowPrivate: [db.example.com]
  proxy: http://proxy.example.com:3128
presets:
  npm: { credentials: true }
  cargo: { registry: "https://index.example.com/", downloads: ["https://files.example.com/"] }
evidence: { export: ./ship.sh, exportTimeout: 2m }
images:
  maxAge: 7d
  allow: [base, browser, tools]
  custom:
    tools: { base: base, packages: [jq], run: [jq --version], env: { TOOLS: "1" } }
setupCache: { size: 5GiB }
docker: { host: "unix:///run/engine.sock", runtime: runsc }
remote:
  cloud: { driver: hetzner, token: { env: CLOUD_TOKEN }, serverType: cx23, location: fsn1 }
ceiling:
  isolation: vm
  network: { allow: ["*.example.com", { preset: npm }], deny: [ads.example.com], providerTools: [search] }
  files: { hide: ["**/.env"], unprotect: [] }
  trace: required
  budget: { time: 2h, usd: 20 }
  sandbox: { memory: 8GiB }
  publish: { prefix: mayfly/, approval: required }
