#!/bin/sh
# Stands in for a model. It forgets that items get ticked off, until the evaluator's finding says so.
set -eu
if grep -q "ticking one off" "$MAYFLY_PROMPT_FILE"; then
  echo 'document.addEventListener("change", showCount);' >> app/main.js
  exit
fi
cat >> app/main.js <<'END'

function showCount() {
  const left = document.querySelectorAll("li input:not(:checked)").length;
  document.querySelector("[role=status]").textContent = `${left} left to buy`;
}
form.addEventListener("submit", showCount);
END
