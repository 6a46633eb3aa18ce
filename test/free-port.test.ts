import { once } from "node:events";
import { createServer } from "node:net";
import { expect, test } from "vitest";
import { freePort } from "../scripts/free-port.js";

test("a port is given once, never while a server has it, and can be bound", async () => {
  await using busy = createServer().listen(0, "127.0.0.1");
  await once(busy, "listening");
  const given = await freePort();
  for (const port of [given, (busy.address() as any).port])
    await expect(freePort(() => port)).rejects.toThrow(/No port/);
  await using server = createServer().listen(given, "127.0.0.1");
  await once(server, "listening");
  expect(server.address()).toMatchObject({ port: given });
});
