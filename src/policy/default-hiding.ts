/** Matched against each name in a path, in any letter case. `*` is their only wildcard. */
const CREDENTIAL_FILES = [
  ...[".env", ".env.*", ".dev.vars", ".netrc", "_netrc", ".pgpass", ".pypirc", ".git-credentials", ".vault-token"],
  ...["*.pem", "*.key", "*.p12", "*.pfx", "*.p8", "*.ppk", "*.jks", "*.keystore"],
  ...["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.tfstate", "*.tfstate.backup", "kubeconfig"],
];
const CREDENTIAL_FOLDERS = [".aws", ".ssh", ".gnupg", ".kube"];
/** Templates, source files, and certificates or keys that are public by their names. */
const NO_CREDENTIAL =
  /(^|\/)(\.env\.(.*\.)?(example|sample|template|dist|defaults|schema|[cm]?[jt]s)|((.*[-_.])?(ca|certs?|crt|cacert|(full)?chain|bundle|pub|public))\.pem)$/i;

export const HIDDEN_BY_DEFAULT: readonly string[] = [...CREDENTIAL_FILES, ...CREDENTIAL_FOLDERS];

const anyOf = (names: readonly string[]) =>
  names.map((name) => `(${name.replaceAll(".", "\\.").replaceAll("*", "[^/]*")})`).join("|");
/** One expression, as it is tried on every path of every run. */
const CREDENTIAL = new RegExp(`(?:^|/)(?:(?:${anyOf(CREDENTIAL_FILES)})$|(?:${anyOf(CREDENTIAL_FOLDERS)})/)`, "i");

/** The name in `HIDDEN_BY_DEFAULT` that hides this path, if one does. */
export function findDefaultHiding(path: string): string | undefined {
  const groups = CREDENTIAL.exec(path)?.slice(1);
  const name = groups && HIDDEN_BY_DEFAULT[groups.findIndex((group) => group !== undefined)];
  return name && CREDENTIAL_FILES.includes(name) && NO_CREDENTIAL.test(path) ? undefined : name;
}
