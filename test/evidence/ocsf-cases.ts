const allow = { verdict: "allow" };
const deny = { verdict: "deny", reason: "no rule allows it" };
const denied = { action_id: 2, disposition_id: 2, status_detail: deny.reason };
const file = { path: "/workspace/src/a.txt", program: "/usr/bin/cat" };
const http = {
  type: "net.http",
  host: "a.test",
  port: 443,
  method: "GET",
  urlPath: "/x",
  status: 200,
  bytesUp: 1,
  bytesDown: 2,
  ...allow,
};
const stream = { host: "db.test", port: 5432, connection: 1, protocol: "postgres" };
const parts = { input: 1, cacheRead: 2, cacheWrite: 4, cacheWrite1h: 8, output: 16 };
const spend = { tokens: 31, usd: 0.1 };

export const storedAs = (event: object) => ({
  ...{ seq: 7, time: "2026-01-02T03:04:05.678Z", runId: "0mjl8x2k1abc123", prev: "0", source: "controller" },
  ...{ phase: "agent", sandboxId: "0mjl8x2k1abc123-agent", ...event },
});

export const OCSF_CASES = (
  [
    [
      { type: "file.read", ...file, ...deny },
      100102,
      { ...denied, file: { name: "a.txt" }, actor: { process: { name: "cat" } } },
    ],
    [{ type: "file.write", ...file, ...allow }, 100103, { action_id: 1 }],
    [{ type: "file.write", ...file, ...allow, change: "mkdir" }, 100101, { file: { type_id: 2 } }],
    [{ type: "file.write", ...file, ...allow, change: "mode" }, 100107, {}],
    [{ type: "file.delete", ...file, ...allow, path: "/" }, 100104, { file: { name: "/" } }],
    [{ type: "file.rename", ...file, ...allow, to: "/b" }, 100105, { file_result: { path: "/b" } }],
    [{ type: "process.exec", ...file, ...allow, args: ["ls", "-l"] }, 100701, { process: { cmd_line: "ls -l" } }],
    [{ type: "net.dns", host: "a.test", ...allow }, 400301, { query: { hostname: "a.test" } }],
    [{ type: "net.dns", host: "no name!", ...allow }, 400301, { unmapped: { event: { host: "no name!" } } }],
    [
      { type: "net.connect", host: "192.0.2.1", port: 22, ...deny },
      400105,
      { ...denied, dst_endpoint: { ip: "192.0.2.1" } },
    ],
    [{ type: "net.connect", host: "a b", port: 0, ...deny }, 400105, { dst_endpoint: { name: "a b" } }],
    [
      { type: "net.open", ...stream, ...allow, user: "reader" },
      400101,
      { dst_endpoint: { hostname: "db.test", port: 5432 } },
    ],
    [{ type: "net.open", ...stream, ...allow, error: "refused" }, 400104, {}],
    [{ type: "net.flow", ...stream, bytesUp: 3, bytesDown: 4 }, 400106, {}],
    [
      { type: "net.close", ...stream, bytesUp: 3, bytesDown: 4 },
      400102,
      { cumulative_traffic: { bytes_out: 3, bytes_in: 4 } },
    ],
    [
      { ...http, query: "a=1" },
      400203,
      { http_request: { url: { path: "/x", query_string: "a=1" } }, http_response: { code: 200 } },
    ],
    [{ ...http, method: "PATCH", status: 0, ...deny }, 400209, denied],
    [{ ...http, method: "PROPFIND" }, 400299, { activity_name: "net.http" }],
    [{ ...http, type: "net.pending", method: "POST" }, 400206, {}],
    [
      {
        ...http,
        meaning: { protocol: "kubernetes", action: "delete", resource: "pods", scope: "shop", name: "web-1" },
        ...deny,
      },
      600304,
      {
        ...denied,
        api: { operation: "delete", service: { name: "kubernetes" } },
        resources: [{ name: "web-1", type: "pods", namespace: "shop" }],
      },
    ],
    [
      { ...http, meaning: { protocol: "mcp", action: "tools/call", name: "read_issue" } },
      600399,
      { resources: [{ name: "read_issue" }] },
    ],
    [{ ...http, meaning: { protocol: "mcp", action: "tools/list" } }, 600302, { api: { operation: "tools/list" } }],
    [
      { ...http, meaning: { protocol: "aws", action: "s3:GetObject", resource: "logs", name: "a" } },
      600302,
      { api: { operation: "s3:GetObject" } },
    ],
    [
      { type: "db.statement", ...stream, ...allow, kind: "query", statement: "select 1" },
      600504,
      { query_info: { query_string: "select 1" } },
    ],
    [
      {
        type: "model.usage",
        call: 1,
        host: "api.anthropic.com",
        model: "m",
        ...spend,
        committed: spend,
        parts,
        estimated: false,
      },
      600301,
      {
        ai_model: { name: "m", ai_provider: "anthropic" },
        message_context: { prompt_tokens: 15, completion_tokens: 16 },
      },
    ],
    [{ type: "repo.refused", path: ".env", ...deny }, 200401, { finding_info: { desc: deny.reason } }],
    [
      { type: "check.result", commit: "c", passed: false, violations: [{ path: "a", reason: "a key" }] },
      200401,
      { finding_info: { desc: "a: a key" } },
    ],
    [{ type: "check.result", commit: "c", passed: true, violations: [] }, 600399, {}],
    [{ type: "secret.used", name: "KEY", host: "a.test" }, 600399, { api: { operation: "secret.used" } }],
    [{ type: "of.a.later.version", more: 1 }, 600399, { unmapped: { event: { more: 1 } } }],
  ] as const
).map(([event, type_uid, more]) => ({ event, expected: { type_uid, ...more } }));
