// One script in the build, as the chain must see the very interceptor that is exported here.
export { defaultProvider } from "@aws-sdk/credential-provider-node";
export { externalDataInterceptor } from "@smithy/core/config";
