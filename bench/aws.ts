import { makeCloudProject, SIGNED_CURL } from "../test/aws/project.js";
import { hostOf, makeAws } from "../test/aws/stand-ins.js";
import type { Row } from "./measure.js";
import { peakPssMegabytes } from "./pss.js";

const BUCKET = "shop.s3.eu-west-1.amazonaws.com";

/** The file is sparse and the host keeps nothing, so no disk is used. */
async function peakOfUpload(bytes: number) {
  const sts = makeAws();
  let received = 0;
  const upload = `call s3 -f -H "x-amz-content-sha256: UNSIGNED-PAYLOAD" -T /tmp/upload https://${BUCKET}/upload`;
  const rule = { host: BUCKET, protocol: "aws", regions: ["eu-west-1"], actions: ["s3:PutObject"] };
  await using project = await makeCloudProject(
    async (request, response) => {
      if (hostOf(request) !== BUCKET) return sts.handler(request, response);
      for await (const chunk of request) received += chunk.length;
      return response.end();
    },
    [BUCKET],
    {
      task: {
        agent: { run: `${SIGNED_CURL}\ntruncate -s ${bytes} /tmp/upload && ${upload} && echo new > src/a.txt` },
        secrets: ["AWS"],
        network: { allow: [rule] },
      },
    },
  );
  const peak = await peakPssMegabytes(project.launch(["run"]));
  if (received !== bytes) throw new Error(`The host got ${received} of ${bytes} bytes.`);
  return peak;
}

export default async function measure(): Promise<Row[]> {
  const [small, large] = [await peakOfUpload(1e8), await peakOfUpload(1e9)];
  const work = "Peak memory of all the controller's processes (PSS), agent uploads 1 GB to S3";
  return [{ work, ours: [large], beside: "100 MB", theirs: [small], unit: "MB", reach: "flat" }];
}
