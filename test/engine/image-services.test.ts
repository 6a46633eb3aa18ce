// Services that run from an image, in a sandbox of their own.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { FULL, makeProject, processesNaming } from "../support/project.js";
import { makeRepo } from "../support/repos.js";
import { whyUnavailable } from "../support/sandboxes.js";

/** Answers each client, once that has stopped sending, with its number and the bytes that it sent. */
const COUNTER = `exec perl -MIO::Socket::INET -e '$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:7001", Listen => 99);
while ($client = $server->accept) { $sent = join "", <$client>; exit 7 if $sent =~ /die/; print $client ++$count, " ", length $sent, "\\n" if $sent; close $client }'`;
const ask = (bytes: string) =>
  `${bytes} | perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new("localhost:8001") or die; print $s <STDIN>; $s->shutdown(1); print <$s>'`;
const counter = (before = "") => ({ image: "base", ports: ["8001:7001"], run: before + COUNTER });

test("it is on localhost, fresh for the gate, and has no repository, variable, secret or network", async () => {
  const survey =
    'echo "sees [$(ls -A /workspace)] [$PLAIN$API_KEY] $OWN"; curl -sm5 https://api.example.com || echo offline; ';
  const task = {
    services: { counter: { ...counter(survey), env: { OWN: "own" } } },
    env: { PLAIN: "plain" },
    secrets: ["API_KEY"],
    agent: {
      run: `${ask("printf a")}; ${ask("head -c 3000000 /dev/zero")}; pgrep -f 'Listen => 9[9]'; echo new >src/a.txt`,
    },
    gate: ask("printf ab"),
  };
  const config = { secrets: { API_KEY: { from: { env: "REAL_KEY" }, hosts: ["api.example.com"] } } };
  await using project = makeProject({ task, config, env: { REAL_KEY: "real-value-0123456789" } });
  const run = await project.run();
  expect(run.reason, run.printed).toBe("published");
  expect([run.log(), run.log("gate")]).toEqual(["1 1\n2 3000000\n", expect.stringMatching(/\n1 2\n$/)]);
  expect(run.log("services")).toMatch(/sees \[\] \[\] own\n.*offline/s);
  expect([run.events("sandbox.created").length, run.events("sandbox.destroyed").length]).toEqual([4, 4]);
  expect(processesNaming(run.id)).toEqual([]);
});

test.for([
  [counter("echo broken; exit 3; "), "true", /counter exited 3 before the agent.*broken/s],
  [{ ...counter("sleep 99; "), timeout: "1s" }, "true", /not ready.*port 7001 is closed/s],
  [counter(), `${ask("printf die")}; sleep 99`, /counter exited 7 during the agent/],
  [{ image: "base", ports: [1] }, "true", /no command of its own/],
] as const)("a failure of %j is told, and leaves no sandbox", async ([service, agent, message]) => {
  await using project = makeProject({ task: { services: { counter: service }, agent: { run: agent } } });
  const run = await project.run();
  expect(run.message).toMatch(message);
  expect(processesNaming(run.id)).toEqual([]);
});

test.for([
  [{ image: "base" }, undefined],
  [{ image: "python" }, /images\.allow/],
  [{ image: "postgres" }, /there is no image postgres/],
  [{ image: "postgres:17" }, /images\.custom\.postgres\.oci/],
  [{ run: "x", ready: "x", ports: [1] }, /only for a service with an image/],
] as const)("the service %j is refused: %s", async ([db, refusal]) => {
  await using project = makeProject({ task: { services: { db } }, config: { images: { allow: ["base"] } } });
  expect((await project.json("check")).error?.message).toEqual(refusal && expect.stringMatching(refusal));
});

describe.for(FULL ? (["runc", "qemu", "docker"] as const) : [])("on %s", { timeout: 1_200_000 }, (provisioner) => {
  test("real PostgreSQL starts by its image's own command, in its volume", async (context) => {
    if (await whyUnavailable(provisioner)) context.skip();
    await using site = makeRepo();
    site.write({
      start: '#!/bin/sh\nset -e\ninitdb -N -A trust -U "$POSTGRES_USER"\nexec "$@"\n',
      Dockerfile: `FROM base
RUN apt-get -q update && apt-get -qy --no-install-recommends install postgresql
ENV PGDATA=/var/lib/postgresql/data PATH=/usr/lib/postgresql/17/bin:$PATH
COPY start /usr/local/bin/
VOLUME /var/lib/postgresql/data /var/run/postgresql
EXPOSE 5432
ENTRYPOINT ["start"]
CMD ["postgres"]`,
    });
    const sql = (text: string) => `psql -h localhost -U shop -d postgres -Atc '${text}'`;
    const task = {
      services: { db: { image: "postgres", env: { POSTGRES_USER: "shop" }, ready: "pg_isready", timeout: "5m" } },
      sandbox: { image: "postgres" },
      agent: { run: `${sql("create table t as select 42; table t")} && echo new >src/a.txt` },
      gate: sql("create table t (n int)"),
    };
    const config = { images: { custom: { postgres: { dockerfile: join(site.root, "Dockerfile") } } } };
    await using project = makeProject({ task, config, provisioner });
    const run = await project.run();
    expect(run.reason, run.printed).toBe("published");
    expect([run.log(), run.log("gate")]).toEqual([
      expect.stringContaining("42"),
      expect.stringContaining("CREATE TABLE"),
    ]);
  });
});
