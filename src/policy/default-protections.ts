import type { FileRule } from "./files.js";

const CI_DEFINITIONS = [
  ".github/workflows",
  ".github/actions",
  ".github/dependabot.y{a,}ml",
  ".gitea/workflows",
  ".forgejo/workflows",
  "**/*.gitlab-ci.y{a,}ml",
  ".gitlab/ci",
  ".ci",
  ".circleci",
  ".buildkite",
  ".woodpecker",
  ".teamcity",
  ".{travis,drone,woodpecker,cirrus,appveyor}.y{a,}ml",
  "{appveyor,azure-pipelines,bitbucket-pipelines,cloudbuild,buildspec}.y{a,}ml",
  "**/Jenkinsfile",
];

const REVIEW_AND_GIT = ["CODEOWNERS", "{.github,.gitlab,.gitea,.forgejo,docs}/CODEOWNERS", ".gitmodules", ".lfsconfig"];

const RUN_WHEN_OPENED = [
  "**/.husky",
  ".githooks",
  ".pre-commit-config.yaml",
  "{.,}lefthook.y{a,}ml",
  "**/.envrc",
  "**/{.,}mise.toml",
  "**/.devcontainer",
  "**/.devcontainer.json",
  "**/.vscode",
  "**/*.code-workspace",
  "**/.idea",
  "**/.zed",
  "**/{.exrc,.nvim.lua,.nvimrc,.dir-locals.el}",
  "**/{.claude,.codex,.cursor,.gemini,.windsurf,.continue,.opencode}",
  "**/{.mcp.json,opencode.json,.aider.conf.yml}",
];

/** Files that would act outside any sandbox once the branch is pushed or opened, or would widen a later run. */
export const DEFAULT_PROTECTIONS: readonly FileRule[] = [
  "**/mayfly.{yaml,yml,json}",
  ...CI_DEFINITIONS,
  ...REVIEW_AND_GIT,
  ...RUN_WHEN_OPENED,
].map((glob) => ({ glob, origin: "the default protections" }));
