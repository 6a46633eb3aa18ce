version: 1
description: Claude Code, with an Anthropic API key

# The program itself. @anthropic-ai/claude-code holds only an install script that puts it in place.
layer:
  x64:
    package: "@anthropic-ai/claude-code-linux-x64"
    version: 2.1.358
    integrity: sha512-hJzq7K+oWwLZAe6VlpCAvk2WE3ZQKybzSveBE3a+9VD5ICQHkoc+J5wu1aiabJuTafMImHES9i9CQYI6LfF1KA==
    programs: { claude: claude }
  arm64:
    package: "@anthropic-ai/claude-code-linux-arm64"
    version: 2.1.358
    integrity: sha512-Ygp6cwBQruDgABJMGuNqU9vzBke06TY2XnS6TWr+7LgQfiKSBwqrrTFmKCICdVQRZIw1+Z8OToxAMqvUq+caEg==
    programs: { claude: claude }

# Nobody is there to answer a question about permissions, and the sandbox is the boundary.
# Without the repository's settings, its instructions and skills would be left out too, so they are loaded as the user's.
command: |
  mkdir -p ~/.claude/skills && cat "$MAYFLY_SETTINGS/instructions.md" >>~/.claude/CLAUDE.md || exit
  shopt -s nullglob
  skills=("$MAYFLY_SETTINGS"/skills/*) sources=user servers=("$MAYFLY_SETTINGS/mcp.json")
  case $MAYFLY_FROM_REPOSITORY in
    instructions)
      printf '\n@%s\n' /workspace/CLAUDE.md /workspace/.claude/CLAUDE.md >>~/.claude/CLAUDE.md
      skills=(/workspace/.claude/skills/* "${skills[@]}") ;;
    settings)
      sources=user,project
      [ ! -f .mcp.json ] || servers=(.mcp.json "${servers[@]}") ;;
  esac
  for skill in "${skills[@]}"; do ln -sfn -t ~/.claude/skills "$skill"; done
  ANTHROPIC_BASE_URL="$MAYFLY_BASE_URL" claude --print --output-format stream-json --verbose \
    --dangerously-skip-permissions --no-session-persistence \
    --setting-sources "$sources" --strict-mcp-config --mcp-config "${servers[@]}" --disallowed-tools WebSearch \
    --settings '{"skipWebFetchPreflight":true,"env":{"ANTHROPIC_BASE_URL":"'"$MAYFLY_BASE_URL"'"}}' \
    --model="$MAYFLY_MODEL" <"$MAYFLY_PROMPT_FILE"
env:
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
  # Waits out an overload or a rate limit, until budget.time ends the run.
  CLAUDE_CODE_RETRY_WATCHDOG: "1"
  ANTHROPIC_DEFAULT_OPUS_MODEL: claude-opus-5-5
  ANTHROPIC_DEFAULT_SONNET_MODEL: claude-sonnet-5-5
  ANTHROPIC_DEFAULT_HAIKU_MODEL: claude-haiku-5-5
# This and the three above are in the price list, so their cost is exact.
model: claude-opus-5-5

secret: { name: ANTHROPIC_API_KEY, header: x-api-key }
baseUrl: https://api.anthropic.com
api:
  - { methods: [POST], paths: [/v1/messages, /v1/messages/count_tokens] }
  # The rules that the key's organisation has set for Claude Code.
  - { methods: [GET], paths: [/api/claude_code/settings, /api/claude_code/policy_limits] }

output:
  - { when: { type: system, subtype: init }, step: "Claude Code {claude_code_version}, {model}" }
  - { when: { type: system, subtype: api_retry }, step: "retry {attempt}: {error_status} {error}" }
  # Claude Code's own words for a failed call, which the result repeats.
  - { when: { type: assistant, message.model: <synthetic> } }
  - when: { type: assistant }
    each: message.content
    items:
      - { when: { type: text }, step: "{text}" }
      - when: { type: tool_use }
        step: "> {name} {input.command|input.file_path|input.pattern|input.url|input.skill|input.description}"
  - when: { type: user }
    each: message.content
    items:
      - { when: { is_error: true }, step: "failed: {content|content.0.text}" }
  - {
      when: { type: result, subtype: success, is_error: false },
      result: "after {num_turns} turns",
      closing: "{result}",
    }
  - { when: { type: result }, error: "{result|errors.0|subtype}" }
