version: 1
description: Hides the usual credential files for good, lifts no protection, and keeps a change small enough to review.
files:
  hide:
    - "**/.env"
    - "**/.env.{local,production,staging,development}"
    - "**/.env.*.local"
    - "**/*.{pem,key,p12,pfx,jks,keystore}"
    - "**/id_{rsa,dsa,ecdsa,ed25519}"
    - "**/{.netrc,.pgpass,.pypirc,.git-credentials}"
    - "**/{.aws,.ssh,.gnupg,.kube}"
    - "**/*.tfstate"
    - "**/*.tfstate.backup"
  unprotect: []
budget:
  time: 1h
  diffLines: 1000
  diffFiles: 50
  diffBytes: 1MB
