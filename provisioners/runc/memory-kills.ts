/** The cgroup file that counts a container's memory kills, from `runc`'s `state.json`. */
export function findMemoryEvents(state: string): string {
  const paths: Record<string, string> = JSON.parse(state).cgroup_paths ?? {};
  return paths.memory ? `${paths.memory}/memory.oom_control` : `${paths[""]}/memory.events`;
}

export function parseMemoryKills(events: string): number | undefined {
  const count = /^oom_kill (\d+)$/m.exec(events)?.[1];
  return count === undefined ? undefined : Number(count);
}
