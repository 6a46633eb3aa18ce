import * as z from "zod";

/** It goes into a header, and to git's credential helper as one line. */
export const tokenText = z.string().regex(/^[!-~]{8,4096}$/);
export const webUrl = z.url({ protocol: /^https?$/ }).max(2000);

export const listedStatus = z.object({ description: z.string().nullish() });
