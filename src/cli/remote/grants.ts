import * as replies from "../../server/api-replies.js";
import * as commands from "../commands/grants.js";
import { Client, runPath } from "./client.js";
import { ownName } from "./running.js";

const grantorOn = (client: Client): commands.Grantor => ({
  allow: (id, options) => client.ask(runPath(id, "/allow"), replies.allowed, { body: { ...options, by: ownName() } }),
  answer: (id, options) =>
    client.ask(runPath(id, "/answer"), replies.answered, { body: { ...options, by: ownName() } }),
  async listHeld(reference) {
    const { id } = await client.readRun(reference);
    return { id, held: (await client.ask(runPath(id, "/questions"), replies.questions)).held };
  },
});

export const allow: typeof commands.allow = async (id, host, flags) =>
  commands.allow(id, host, flags, grantorOn(await Client.open()));

export const answer: typeof commands.answer = async (id, request, flags) =>
  commands.answer(id, request, flags, grantorOn(await Client.open()));
