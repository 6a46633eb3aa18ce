import { join } from "node:path";
import * as z from "zod";
import { isoOf } from "../base/clock.js";
import { formatUsd, roundUsd } from "../base/units.js";
import { writeWhole } from "../journal/plain-file.js";
import type { TeamSettings } from "../spec/config/team.js";
import { type Asker, grantsRole } from "./access/asker.js";
import { Refusal } from "./refusal.js";
import { readStateFile } from "./state-file.js";

const LEAST_USEFUL_USD = 0.01;

/** In place of a run's id. */
const SEARCHES = "search";

const chargeSchema = z.object({
  run: z.string(),
  /** In UTC. */
  day: z.iso.date(),
  /** A subject. A service's runs count as its owner's. */
  person: z.string(),
  groups: z.array(z.string()),
  /** What the run had cost before it was resumed. */
  beforeUsd: z.number(),
  /** While it is open, the most that it may come to. */
  usd: z.number(),
  isOpen: z.boolean(),
});
export type Charge = z.output<typeof chargeSchema>;
const fileSchema = z.object({ version: z.literal(1), charges: z.array(chargeSchema) });

export interface Allowance {
  readonly of: string;
  readonly usedUsd: number;
  readonly limitUsd: number;
}

const leftOf = ({ usedUsd, limitUsd }: Allowance) => roundUsd(limitUsd - usedUsd);

/** The caps on a person's and a group's day. A run under way counts at the most that it may spend. */
export class DailySpend {
  readonly #path: string;
  #charges: Charge[];

  constructor(
    home: string,
    private readonly team: TeamSettings | undefined,
    private readonly nowMs: () => number = Date.now,
  ) {
    this.#path = join(home, "serve", "spend.json");
    this.#charges = readStateFile(this.#path, fileSchema, "forgets what was spent today")?.charges ?? [];
  }

  listOpen(): Charge[] {
    return this.#charges.filter(({ isOpen }) => isOpen);
  }

  /** The asker's own cap and those of their groups, or of those groups that let them run on this repository. */
  allowancesOf(asker: Asker, repository?: string): Allowance[] {
    const { person } = asker.session ?? {};
    if (this.team === undefined || person === undefined) return [];
    const used = (counts: (charge: Charge) => boolean) =>
      roundUsd(this.#current().reduce((sum, charge) => sum + (counts(charge) ? charge.usd : 0), 0));
    const own = {
      of: person.name,
      usedUsd: used((charge) => charge.person === person.subject),
      limitUsd: this.team.usdPerPersonPerDay,
    };
    const shared = this.#groupsOf(asker, repository).map(([name, { usdPerDay }]) => ({
      of: `the group ${name}`,
      usedUsd: used(({ groups }) => groups.includes(name)),
      limitUsd: usdPerDay,
    }));
    return [own, ...shared].filter(({ limitUsd }) => Number.isFinite(limitUsd));
  }

  /** Sets aside what the run wants, or as much of it as is left. Gives nothing where no cap applies. */
  hold(asker: Asker, repository: string, run: string, wantedUsd: number, beforeUsd = 0): Charge | undefined {
    const [least] = this.allowancesOf(asker, repository).sort((one, other) => leftOf(one) - leftOf(other));
    const person = asker.session?.person?.subject;
    if (least === undefined || person === undefined) return undefined;
    if (leftOf(least) < Math.min(wantedUsd, LEAST_USEFUL_USD)) {
      const message = `Today's ${formatUsd(least.limitUsd)} for ${least.of} is spent, or set aside for runs under way.`;
      throw new Refusal(429, "daily_cap_reached", message, "Wait for those runs to end, or for midnight in UTC.");
    }
    const groups = this.#groupsOf(asker, repository).map(([name]) => name);
    const usd = Math.min(wantedUsd, leftOf(least));
    const charge = { run, day: this.#today(), person, groups, beforeUsd, usd, isOpen: true };
    this.#save([...this.#charges, charge]);
    return charge;
  }

  /** `totalUsd` is all that the run has cost. It is charged to the day on which it ends. */
  settle(charge: Charge, totalUsd: number): void {
    const usd = Math.max(0, roundUsd(totalUsd - charge.beforeUsd));
    const settled = usd > 0 ? [{ ...charge, day: this.#today(), usd, isOpen: false }] : [];
    this.#save(this.#charges.flatMap((each) => (each === charge ? settled : [each])));
  }

  /** Adds to what the asker's searches cost today, or gives some of it back. Says no if that would pass a cap. */
  chargeSearch(asker: Asker, repository: string, moreUsd: number, { isSpent = false } = {}): boolean {
    const allowances = this.allowancesOf(asker, repository);
    const person = asker.session?.person?.subject;
    if (moreUsd === 0 || allowances.length === 0 || person === undefined) return true;
    if (!isSpent && allowances.some((each) => leftOf(each) < moreUsd)) return false;
    const [groups, day] = [this.#groupsOf(asker, repository).map(([name]) => name), this.#today()];
    const before = this.#charges.find(
      (each) => each.run === SEARCHES && each.day === day && each.person === person && `${each.groups}` === `${groups}`,
    );
    const usd = Math.max(0, roundUsd((before?.usd ?? 0) + moreUsd));
    const charge = { run: SEARCHES, day, person, groups, beforeUsd: 0, usd, isOpen: false };
    this.#save([...this.#charges.filter((each) => each !== before), charge]);
    return true;
  }

  #groupsOf({ session }: Asker, repository: string | undefined) {
    return [...(this.team?.groups ?? [])].filter(
      ([name, { roles }]) =>
        session?.groups.includes(name) &&
        (repository === undefined ? roles.run || roles.administer : grantsRole(roles, "run", repository)),
    );
  }

  #today = () => isoOf(this.nowMs()).slice(0, "2000-01-01".length);

  /** A clock that is set back gives no fresh day. */
  #current(charges = this.#charges): Charge[] {
    const today = this.#today();
    return charges.filter(({ day, isOpen }) => isOpen || day >= today);
  }

  #save(all: Charge[]): void {
    const charges = this.#current(all);
    writeWhole(this.#path, JSON.stringify({ version: 1, charges }));
    this.#charges = charges;
  }
}
