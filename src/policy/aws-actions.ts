// What an AWS action does, as far as its name tells.

/** `secret` reads a stored secret. `credentials` gives the caller a way in that would not pass the gateway. */
export type AwsEffect = "read" | "write" | "secret" | "credentials";

const anyOf = (patterns: string) =>
  new RegExp(`^(${patterns.trim().split(/\s+/).join("|").replaceAll("*", "[\\w-]*")})$`, "i");

const CREDENTIALS = anyOf(`
  sts:* sso-oauth:* awsssoportal:* signin:* eks-auth:* *:Assume*
  *:Get*Credentials *:Get*CredentialsFor* *:Get*CredentialsWith* *:Request*Credentials *:Rotate*Credentials
  *:Get*Token *:Create*Token *:Generate*Token *:Exchange*Token *:Refresh*Token *:Get*TokenFor* *:Create*TokenWith*
  *:Get*Presigned* *:Create*Presigned* *:*EmbedUrl* *:Create*StreamingURL *:*InitiateAuth *:*RespondToAuthChallenge
  *:Create*AccessKey *:CreateApiKey *:CreateKeyPair *:Get*AccessDetails *:GetSessionEndpoint
  iam:*LoginProfile iam:CreateServiceSpecificCredential iam:ResetServiceSpecificCredential iam:CreateVirtualMFADevice
  s3:CreateSession s3-control:GetDataAccess
  ssm:StartSession ssm:ResumeSession ssm:CreateActivation ecs:ExecuteCommand sagemaker:StartSession
  codebuild:StartSandboxConnection codepipeline:Get*JobDetails codepipeline:PollFor*Jobs
  iot:CreateKeysAndCertificate iot:CreateProvisioningClaim acm:ExportCertificate
  gamelift:CreateBuild gamelift:GetComputeAccess gamelift:GetInstanceAccess finspace-api:ResetUserPassword
  lightsail:DownloadDefaultKeyPair lightsail:GetBucketAccessKeys lightsail:CreateContainerServiceRegistryLogin
  datazone:GetConnection bedrock-agentcore:GetResourceApiKey bedrock-agentcore:GetWorkloadAccess*
`);
const NO_CREDENTIALS = anyOf(`
  sts:GetCallerIdentity sts:GetAccessKeyInfo sts:DecodeAuthorizationMessage iam:GetLoginProfile iam:DeleteLoginProfile
`);

const SECRETS = anyOf(`
  *:*GetSecretValue *:Describe*Credentials *:Get*Password* *:GetApiKey* *:ListApiKeys *:GetStreamKey *:BatchGetStreamKey
  ssm:GetParameter* kms:Decrypt kms:GenerateDataKey kms:GenerateDataKeyPair kms:DeriveSharedSecret
  ec2:DescribeVpnConnections ec2:GetVpnConnectionDeviceSampleConfiguration
  cognito-idp:*UserPoolClient cognito-idp:GetTokensFromRefreshToken glue:GetConnection glue:GetConnections
  apigateway:GetUsagePlanKey* dataexchange:GetAsset ivs:GetIngestConfiguration kinesisvideo:GetIceServerConfig
  chime:*Attendee* thinclient:*Environment* aws-marketplace:GetBuyerDashboard codecatalyst:StartDevEnvironmentSession
  mediapackage:DescribeChannel mediapackage:ListChannels mobiletargeting:Get*Channel wickr:GetOidcInfo wickr:GetOpentdfConfig
`);
const NO_SECRETS = anyOf("iam:GetAccountPasswordPolicy secretsmanager:GetRandomPassword");

const READS = anyOf(`
  *:Get* *:List* *:Describe* *:Head* *:BatchGet* *:BatchDescribe* *:Lookup* *:Search*
  dynamodb:Query dynamodb:Scan dynamodb:TransactGetItems s3:SelectObjectContent
  logs:FilterLogEvents logs:StartQuery logs:StopQuery cloudformation:ValidateTemplate iam:Simulate*
  bedrock:CountTokens sts:DecodeAuthorizationMessage
`);
/** Named like reads, but they take work from a queue, make something or run a query that may write. */
const NO_READS = anyOf(`
  states:GetActivityTask cognito-identity:GetId cognito-idp:GetUserAttributeVerificationCode
  *:Get*UploadUrl* groundstation:GetAgentTaskResponseUrl
`);

/** `action` is as a rule names it, such as `s3:GetObject`. */
export function effectOf(action: string): AwsEffect {
  if (CREDENTIALS.test(action) && !NO_CREDENTIALS.test(action)) return "credentials";
  if (SECRETS.test(action) && !NO_SECRETS.test(action)) return "secret";
  return READS.test(action) && !NO_READS.test(action) ? "read" : "write";
}

/** The everyday calls that IAM knows by another name. A rule may use either. */
const IAM_NAMES: readonly (readonly [RegExp, string])[] = [
  [anyOf("s3:HeadObject s3:GetObjectAttributes"), "s3:GetObject"],
  [anyOf("s3:ListObjects s3:ListObjectsV2 s3:HeadBucket"), "s3:ListBucket"],
  [anyOf("s3:ListBuckets"), "s3:ListAllMyBuckets"],
  [anyOf("s3:ListObjectVersions"), "s3:ListBucketVersions"],
  [anyOf("s3:CopyObject s3:*MultipartUpload s3:UploadPart* s3:ListParts"), "s3:PutObject"],
  [anyOf("s3:DeleteObjects"), "s3:DeleteObject"],
  [anyOf("lambda:Invoke"), "lambda:InvokeFunction"],
];

export const iamNameOf = (action: string): string => IAM_NAMES.find(([names]) => names.test(action))?.[1] ?? action;
