version: 1
description: OpenCode, with an Anthropic API key

# The program itself. opencode-ai holds only an install script that puts it in place.
layer:
  x64:
    package: opencode-linux-x64-baseline
    version: 1.19.5
    integrity: sha512-9kA+st3XXtCXMPx5f3Ld1u19uoHTO2u2Btt8a2cqhJ4GIqVbD1mXLevj3LHFEmtuQoFGk+UstGnl38sCqXj5sQ==
    programs: { opencode: bin/opencode }
  arm64:
    package: opencode-linux-arm64
    version: 1.19.5
    integrity: sha512-u2HFRI6v1nNMVKiV34An8XrGBxJeZ+RCg2tYu3SqlGODKqKsr5RoEbaX1tnsfGb+rETh9AJVX9kS8dSZXPufsA==
    programs: { opencode: bin/opencode }
# Its searches and skills need this, and it would download it from GitHub.
packages: [ripgrep]

files:
  opencode.json: |
    {
      "model": "anthropic/{env:MAYFLY_MODEL}",
      "enabled_providers": ["anthropic"],
      "provider": { "anthropic": { "options": { "baseURL": "{env:MAYFLY_BASE_URL}" }, "models": { "{env:MAYFLY_MODEL}": {} } } },
      "instructions": ["{env:MAYFLY_SETTINGS}/instructions.md", "{env:OPENCODE_RULES}"],
      "skills": { "paths": ["{env:MAYFLY_SETTINGS}/skills", ".opencode/skills"] },
      "permission": { "websearch": "deny" },
      "share": "disabled",
      "snapshot": false
    }

# Nobody is there to answer a question about permissions, and the sandbox is the boundary.
# It would install a package from npm into any folder of settings that it can write to.
command: |
  mkdir -p ~/.config/opencode && touch ~/.config/opencode/.gitignore && chmod a-w ~/.config/opencode || exit
  rules=AGENTS.md isPlain=true
  [ -f $rules ] || rules=CLAUDE.md
  [ "$MAYFLY_FROM_REPOSITORY" != settings ] || isPlain=false
  OPENCODE_RULES=$PWD/$rules OPENCODE_DISABLE_PROJECT_CONFIG=$isPlain \
    OPENCODE_CONFIG="$MAYFLY_SETTINGS/mcp.opencode.json" OPENCODE_CONFIG_CONTENT=$(<"$MAYFLY_SETTINGS/opencode.json") \
    opencode run --format json --auto --title Mayfly <"$MAYFLY_PROMPT_FILE"
env:
  OPENCODE_DISABLE_AUTOUPDATE: "true"
  OPENCODE_DISABLE_MODELS_FETCH: "true"
  OPENCODE_DISABLE_LSP_DOWNLOAD: "true"
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "true"
# It is in the price list, so its cost is exact.
model: claude-opus-5-5

secret: { name: ANTHROPIC_API_KEY, header: x-api-key }
baseUrl: https://api.anthropic.com/v1
api:
  - { methods: [POST], paths: [/messages] }

output:
  - { when: { type: text }, step: "{part.text}", closing: "{part.text}" }
  - { when: { type: tool_use, part.state.status: error }, step: "failed: {part.tool} {part.state.error}" }
  - when: { type: tool_use }
    step: "> {part.tool} {part.state.input.command|part.state.input.filePath|part.state.input.pattern|part.state.title}"
  - { when: { type: step_finish, part.reason: stop }, result: "" }
  - { when: { type: error }, error: "{error.data.message|error.name}" }
