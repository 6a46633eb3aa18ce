import { Secret } from "../../base/secret.js";
import { partsOf } from "../../secrets/aws/keys.js";
import type { BrokeredSecret } from "../../secrets/broker.js";
import type { PhaseSecrets } from "../gateway/gateway.js";

export interface SentSecrets {
  /** False once the broker has closed. */
  readonly areLive: boolean;
  readonly issued: readonly (Omit<BrokeredSecret, "value"> & { readonly value: string })[];
}

/** The relay's copy of one phase's secrets. A value that was replaced is still scrubbed. */
export class RelaySecrets implements PhaseSecrets {
  readonly issued: BrokeredSecret[] = [];
  readonly values: Secret[] = [];
  secrets: readonly BrokeredSecret[] = [];

  constructor(sent: SentSecrets) {
    this.update(sent);
  }

  update({ issued, areLive }: SentSecrets): void {
    for (const [index, sent] of issued.entries()) {
      if (this.issued[index]?.value.reveal() === sent.value) continue;
      const secret = { ...sent, value: new Secret(sent.value) };
      this.issued[index] = secret;
      this.values.push(...partsOf(secret.value));
    }
    this.secrets = areLive ? this.issued : [];
  }
}
