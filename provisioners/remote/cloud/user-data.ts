import type { KeyPair } from "../keys.js";

const INSTALL_RUNC =
  "command -v runc || { apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qy --no-install-recommends runc; }";

/**
 * Any process on the VM that has a network can read this from the metadata service, for as long as the VM lives. The
 * sandbox has none, and the one secret here, the host key, is good for nothing but this VM.
 */
export function describeUserData(hostKey: KeyPair, authorizedKey: string): string {
  const config = {
    ssh_deletekeys: true,
    ssh_keys: { ed25519_private: hostKey.private, ed25519_public: hostKey.public },
    ssh_pwauth: false,
    disable_root: false,
    users: [{ name: "root", lock_passwd: true, ssh_authorized_keys: [authorizedKey] }],
    chpasswd: { expire: false },
    runcmd: [INSTALL_RUNC],
  };
  // JSON is YAML.
  return `#cloud-config\n${JSON.stringify(config, null, 2)}\n`;
}
