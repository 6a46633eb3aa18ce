description: The kernel of a VM, and the shell of its initramfs
suite: trixie
packages:
  - busybox-static
  - linux-image-cloud-amd64
  # Numbers the system calls, for the seccomp filter.
  - linux-libc-dev
  # These two only let the build finish: it adds a user, and the kernel's package wants some maker of an initramfs.
  - passwd
  - tiny-initramfs
