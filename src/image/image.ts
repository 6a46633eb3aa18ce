/** A built image in the cache. It never changes; a rebuild makes another. */
export interface Image {
  readonly name: string;
  /** Hex SHA-256 of the recipe and the guest files, or of a layer and its base's digest. */
  readonly recipeHash: string;
  /** Hex SHA-256 of the built file system. */
  readonly digest: string;
  /** For an image with a layer, the digest of the one under it. */
  readonly baseDigest?: string | undefined;
  /** For an image with a layer, its base's, since that is the age of its Debian packages. */
  readonly builtAt: Date;
  readonly folder: string;
  /** The unpacked root file system. */
  readonly rootfs: string;
  /** A text file with each package and its version. */
  readonly packageList: string;
  /** The private key that logs in to the guest's `sshd`. It is not in the root file system. */
  readonly loginKeyFile: string;
}
