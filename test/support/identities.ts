import type { Identity } from "../../src/journal/identity.js";

const personOf = (subject: string): Identity => ({
  issuer: "https://id.test",
  subject,
  name: `${subject}@example.com`,
});

export const [ALICE, BOB, CAROL] = [personOf("alice"), personOf("bob"), personOf("carol")];
