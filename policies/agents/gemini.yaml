version: 1
description: Gemini CLI, with a Gemini API key

layer:
  any:
    package: "@google/gemini-cli"
    version: 0.72.0
    integrity: sha512-xPmxRGr5Aur4/Kru8qdLNYxpXgc68UcHeQiu4Kt96HqH+5SMU32ND66tZCtgTkYeCC2uKrGP6MzIepOk/yl5ww==
    programs: { gemini: bundle/gemini.js }

# It runs unattended only in a folder that it trusts, and then reads that folder's settings. These outrank them.
# Its search and its usual way to fetch a page would have Google reach the web, past the allowlist.
files:
  gemini.json: |
    {
      "security": { "auth": { "selectedType": "gemini-api-key" } },
      "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
      "privacy": { "usageStatisticsEnabled": false },
      "telemetry": { "enabled": false },
      "advanced": { "ignoreLocalEnv": true },
      "tools": { "sandbox": false, "exclude": ["google_web_search"] },
      "experimental": { "directWebFetch": true },
      "hooksConfig": { "enabled": "${GEMINI_HOOKS}" }
    }

# Nobody is there to answer a question about permissions, and the sandbox is the boundary.
# It runs on the image's own Node, as the repository may pin one that is too old for it.
command: |
  mkdir -p ~/.gemini && cat "$MAYFLY_SETTINGS/instructions.md" >>~/.gemini/GEMINI.md || exit
  [ ! -d "$MAYFLY_SETTINGS/skills" ] || cp -r "$MAYFLY_SETTINGS/skills" ~/.gemini
  node=/usr/bin/node
  [ -x $node ] || node=node
  hooks=false servers=(--allowed-mcp-server-names="${MAYFLY_MCP_SERVERS:-mayfly-none}")
  [ "$MAYFLY_FROM_REPOSITORY" != settings ] || hooks=true servers=()
  GEMINI_HOOKS=$hooks GOOGLE_GEMINI_BASE_URL="$MAYFLY_BASE_URL" \
    GEMINI_CLI_SYSTEM_SETTINGS_PATH="$MAYFLY_SETTINGS/gemini.json" GEMINI_CLI_SYSTEM_DEFAULTS_PATH="$MAYFLY_SETTINGS/mcp.json" \
    "$node" /usr/local/bin/gemini --output-format stream-json --approval-mode=yolo "${servers[@]}" \
    --model="$MAYFLY_MODEL" <"$MAYFLY_PROMPT_FILE"
env:
  GEMINI_CLI_TRUST_WORKSPACE: "true"
  # It would start itself again, with a heap sized for the machine and not for the sandbox.
  GEMINI_CLI_NO_RELAUNCH: "true"
# It is in the price list, so its cost is exact.
model: gemini-3.8-flash

secret: { name: GEMINI_API_KEY, header: x-goog-api-key }
baseUrl: https://generativelanguage.googleapis.com
api:
  - methods: [POST]
    paths:
      ["/v1beta/models/*:streamGenerateContent", "/v1beta/models/*:generateContent", "/v1beta/models/*:countTokens"]

output:
  - { when: { type: init }, step: "Gemini CLI, {model}" }
  - { when: { type: message, role: assistant }, fragment: "{content}" }
  - when: { type: tool_use }
    step: "> {tool_name} {parameters.command|parameters.file_path|parameters.pattern|parameters.dir_path|parameters.name}"
  - { when: { type: tool_result, status: error }, step: "failed: {error.message|output}" }
  # It goes on after these.
  - { when: { type: error }, step: "warning: {message}" }
  - { when: { type: result, status: success }, result: "after {stats.tool_calls} tool calls" }
  - { when: { type: result }, error: "{error.message}" }
