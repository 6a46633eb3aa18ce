import { testImage } from "./sandboxes.js";
import { allowSharedServers } from "./shared-servers.js";

/** Before any test, so that no test's time limit has to allow for an image build. */
export async function setup() {
  await testImage();
  return allowSharedServers();
}
