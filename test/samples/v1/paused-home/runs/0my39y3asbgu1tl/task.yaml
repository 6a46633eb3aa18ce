version: 1
name: waiting
agent:
  run: echo $MAYFLY_ATTEMPT > src/a.txt; echo tried > "$MAYFLY_NOTES_FILE"
  prompt: Count to two
gate: grep 2 src/a.txt
trace: false
budget: { attempts: 2 }
publish: { approval: required }
