import type { Asker } from "./access/asker.js";
import type { Actions } from "./actions.js";
import type { HttpRequest } from "./messages.js";
import type { Visit } from "./views/layout.js";

export type PageEnv = {
  Bindings: Pick<HttpRequest, "body">;
  Variables: { visit: Visit; asker: Asker; actions: Actions };
};
