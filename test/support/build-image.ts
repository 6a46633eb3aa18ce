import { testImage } from "./sandboxes.js";

/** Before any test, so that no test's time limit has to allow for an image build. */
export async function setup() {
  await testImage();
}
