import type { Identity } from "./identity.js";

interface Asked {
  readonly startedBy?: Identity | undefined;
  readonly alsoAskedBy?: readonly Identity[] | undefined;
}

type Account = Pick<Identity, "issuer" | "subject">;

const isSameAccount = (one: Account, other: Account) => one.issuer === other.issuer && one.subject === other.subject;
const accountsOf = (identity: Identity): Account[] => (identity.owner ? [identity, identity.owner] : [identity]);

/** A service counts as its owner, and so does a name that two issuers share. Otherwise one person could be two. */
export const isSamePerson = (one: Identity, other: Identity): boolean =>
  (one.issuer !== other.issuer && one.name.toLowerCase() === other.name.toLowerCase()) ||
  accountsOf(one).some((mine) => accountsOf(other).some((theirs) => isSameAccount(mine, theirs)));

/** All who asked for a run's change, each once. None of them may approve it. */
export function requestersOf({ startedBy, alsoAskedBy = [] }: Asked): Identity[] {
  const all = startedBy ? [startedBy, ...alsoAskedBy] : alsoAskedBy;
  return all.filter((each, index) => all.findIndex((other) => isSameAccount(each, other)) === index);
}
