version: 1
description: Codex, with an OpenAI API key

# The program itself. The plain version of this package holds only a launcher for it.
layer:
  x64:
    package: "@openai/codex"
    version: 0.177.3-linux-x64
    integrity: sha512-l6avzBA53njl5CfebGNa2PN/sYb7QrNMgb598P9SRgpGmemNGVrt3IeW8Ov4ZCsZdMzkoZvl897mBzR+RjzRmg==
    programs: { codex: vendor/x86_64-unknown-linux-musl/bin/codex }
  arm64:
    package: "@openai/codex"
    version: 0.177.3-linux-arm64
    integrity: sha512-UKpOueFYuSQzb9g004tLHgrGbTTBSQ9NVU5AOLxI+urQkaXayKKrEUj5SJtnmdmm8ADSboSICNIT3EUplwoXPA==
    programs: { codex: vendor/aarch64-unknown-linux-musl/bin/codex }

# Nobody is there to answer a question about permissions, and the sandbox is the boundary.
# A provider of our own, because the built-in one tries a WebSocket, which cannot be metered.
command: |
  mkdir -p ~/.codex ~/.agents && cat "$MAYFLY_SETTINGS/instructions.md" >>~/.codex/AGENTS.md || exit
  cat "$MAYFLY_SETTINGS/mcp.codex.toml" >>~/.codex/config.toml
  [ ! -d "$MAYFLY_SETTINGS/skills" ] || cp -r "$MAYFLY_SETTINGS/skills" ~/.agents
  [ "$MAYFLY_FROM_REPOSITORY" != settings ] || printf '[projects."/workspace"]\ntrust_level = "trusted"\n' >>~/.codex/config.toml
  codex exec --json --ephemeral --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check \
    -c model_provider=mayfly \
    -c model_providers.mayfly.name=mayfly \
    -c model_providers.mayfly.base_url="$MAYFLY_BASE_URL" \
    -c model_providers.mayfly.env_key=OPENAI_API_KEY \
    -c model_providers.mayfly.wire_api=responses \
    -c web_search=disabled \
    -c check_for_update_on_startup=false \
    -c analytics.enabled=false \
    -c features.plugins=false \
    -c features.apps=false \
    -c features.image_generation=false \
    -c features.api_key_model_discovery=false \
    -c features.unbounded_connection_retries=false \
    --model="$MAYFLY_MODEL" - <"$MAYFLY_PROMPT_FILE"
# It is in the price list, so its cost is exact.
model: gpt-6.1-sol

secret: { name: OPENAI_API_KEY, header: authorization }
baseUrl: https://api.openai.com/v1
api:
  - { methods: [POST], paths: [/responses] }

output:
  - { when: { type: item.completed, item.type: agent_message }, step: "{item.text}", closing: "{item.text}" }
  - { when: { type: item.started, item.type: command_execution }, step: "> {item.command}" }
  - when: { type: item.completed, item.type: command_execution, item.status: failed }
    step: "failed: exit {item.exit_code} {item.aggregated_output}"
  - when: { type: item.completed, item.type: file_change }
    each: item.changes
    items:
      - { step: "> {kind} {path}" }
  # Codex goes on after these two, such as by trying again.
  - { when: { type: item.completed, item.type: error }, step: "warning: {item.message}" }
  - { when: { type: error }, step: "warning: {message}" }
  - { when: { type: turn.failed }, error: "{error.message}" }
  - { when: { type: turn.completed }, result: "" }
