version: 1
description: The agent must pass the tests as they stand. Tests and their settings are read-only.
files:
  protect:
    - "**/{test,tests,spec,__tests__,__snapshots__,testdata}"
    - "**/*.{test,spec}.*"
    - "**/test.{js,cjs,mjs,ts}"
    - "**/*_test.{go,py}"
    - "**/test_*.py"
    - "**/{conftest.py,pytest.ini,tox.ini}"
    - "**/{jest,vitest,playwright,karma,ava}.{config,conf,setup}.*"
    - "**/.mocharc.*"
