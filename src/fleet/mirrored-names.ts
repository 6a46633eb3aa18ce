/** No part is empty or starts with a dot, so no name leads out of the run's folder. */
const PLAIN_NAME = /^\w[\w.-]{0,199}(\/\w[\w.-]{0,199}){0,4}$/;
/** Only objects. A repository's config, hooks and alternates tell git what to run and read, so each machine makes its own. */
const IN_REPOSITORY =
  /^repo\.git\/(shallow|objects\/([0-9a-f]{2}\/[0-9a-f]{38}|lfs\/[0-9a-f]{40})|(objects|context|stand-ins)\/pack\/pack-\w+\.(pack|idx))$/;
const LOCAL_ONLY = /^(scratch|cancel|orders)(\/|$)/i;

/** Whether this name, relative to a run's folder, travels through the store. Both ends ask. */
export function isMirrored(name: string): boolean {
  if (!PLAIN_NAME.test(name) || LOCAL_ONLY.test(name)) return false;
  return !/^repo\.git/i.test(name) || IN_REPOSITORY.test(name);
}
