description: Rust, with cargo, clippy and rustfmt
packages: [rustc, cargo, rust-clippy, rustfmt, gcc, libc6-dev, pkgconf]
env:
  PATH: /home/agent/.cargo/bin
