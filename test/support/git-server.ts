import { spawn } from "node:child_process";
import type { IncomingMessage, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { TEST_GIT_ENV } from "./repos.js";
import type { Handler } from "./upstream.js";

export const basicPassword = ({ headers }: IncomingMessage): string =>
  Buffer.from(headers.authorization?.slice("Basic ".length) ?? "", "base64")
    .toString()
    .replace(/^[^:]*:/, "");

/** Answers for any path under NAME.git from this checkout, with git's own HTTP back end. */
export async function answerGit(root: string, request: IncomingMessage, response: ServerResponse) {
  const { pathname, search } = new URL(request.url!, "https://git.test");
  const backend = spawn("git", ["http-backend"], {
    env: {
      ...TEST_GIT_ENV,
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: "1",
      REMOTE_USER: "test",
      REQUEST_METHOD: request.method,
      PATH_INFO: pathname.replace(/^.*?\.git\//, "/.git/"),
      QUERY_STRING: search.slice(1),
      CONTENT_TYPE: request.headers["content-type"],
      HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
      GIT_PROTOCOL: request.headers["git-protocol"] as string,
    },
  });
  request.pipe(backend.stdin.on("error", () => {}));
  const output = await buffer(backend.stdout);
  const headEnd = output.indexOf("\r\n\r\n");
  const lines = output.subarray(0, headEnd).toString().split("\r\n");
  const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
  return response.writeHead(Number.parseInt(Status, 10), headers).end(output.subarray(headEnd + 4));
}

/** Serves the repository to anyone who has the password. */
export const serveGit =
  (root: string, password: string): Handler =>
  (request, response) =>
    basicPassword(request) === password
      ? answerGit(root, request, response)
      : response.writeHead(401, { "www-authenticate": "Basic" }).end();
