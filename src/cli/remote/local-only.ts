import { MayflyError } from "../../base/errors.js";

export const HERE = "To do it on this machine, set MAYFLY_SERVER=off.";

/** For flags that a server cannot honour. */
export function refuseFlags(flags: object, ...names: string[]): void {
  const given = names.find((name) => Reflect.get(flags, name) !== undefined);
  if (given === undefined) return;
  const flag = given.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  throw new MayflyError("bad_arguments", `A team's server does not take --${flag}.`, `Leave it out. ${HERE}`);
}
