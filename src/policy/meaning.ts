/** What a request asks for, in its protocol's terms. Rules judge it, the journal keeps it, and people are shown it. */
export interface Meaning {
  readonly protocol: string;
  /** Such as `list`, `tools/call` or `s3:GetObject`. */
  readonly action: string;
  /** What it acts on, such as `pods/log` or a bucket. */
  readonly resource?: string | undefined;
  /** Where, such as a namespace or a region. */
  readonly scope?: string | undefined;
  /** Which one, such as a pod's name, a tool or an object's key. */
  readonly name?: string | undefined;
}

/** Such as `get pods web-1 in shop`. */
export const formatMeaning = ({ action, resource, scope, name }: Omit<Meaning, "protocol">): string =>
  [action, resource, name, scope && `in ${scope}`].filter(Boolean).join(" ");
