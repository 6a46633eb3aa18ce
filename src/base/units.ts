const SIZE_UNITS: Readonly<Record<string, number>> = {
  b: 1,
  kb: 1e3,
  mb: 1e6,
  gb: 1e9,
  tb: 1e12,
  kib: 2 ** 10,
  mib: 2 ** 20,
  gib: 2 ** 30,
  tib: 2 ** 40,
};
const TIME_UNITS: Readonly<Record<string, number>> = { w: 604_800e3, d: 86_400e3, h: 3_600e3, m: 60e3, s: 1e3, ms: 1 };

export function parseBytes(text: string): number | undefined {
  const [, amount, unit = "b"] = /^(\d+(?:\.\d{1,2})?) ?([a-z]+)?$/.exec(text.trim().toLowerCase()) ?? [];
  const bytes = Math.round(Number(amount) * (SIZE_UNITS[unit] ?? Number.NaN));
  return Number.isSafeInteger(bytes) ? bytes : undefined;
}

export function parseMilliseconds(text: string): number | undefined {
  const part = /(\d+(?:\.\d{1,2})?) ?(ms|[wdhms]) ?/gy;
  const trimmed = text.trim();
  const parts = [...trimmed.matchAll(part)];
  if (parts.length === 0 || parts.map(([whole]) => whole).join("") !== trimmed) return undefined;
  return Math.round(parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (TIME_UNITS[unit] ?? 0), 0));
}

export function formatBytes(bytes: number): string {
  const binary = bytes % 1024 === 0 && bytes % 1e6 !== 0;
  const names = binary ? ["B", "KiB", "MiB", "GiB", "TiB"] : ["B", "kB", "MB", "GB", "TB"];
  const name = names.findLast((unit) => bytes >= (SIZE_UNITS[unit.toLowerCase()] ?? 1)) ?? "B";
  return `${Number((bytes / (SIZE_UNITS[name.toLowerCase()] ?? 1)).toFixed(1))}${name}`;
}

/** An age is negative once the date has been set back, and then shows as none. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(1))}s`;
  let left = ms;
  const parts = ["d", "h", "m", "s"].map((unit) => {
    const size = TIME_UNITS[unit] ?? 1;
    const amount = Math.floor(left / size);
    left -= amount * size;
    return amount > 0 ? `${amount}${unit}` : "";
  });
  return parts.filter(Boolean).slice(0, 2).join("");
}

export const formatUsd = (usd: number): string => `$${Number(usd.toFixed(4))}`;

export const countOf = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** To a billionth of a dollar, so that sums of prices do not drift. */
export const roundUsd = (usd: number): number => Math.round(usd * 1e9) / 1e9;
