description: Go, with a C compiler for cgo and the race detector
packages: [golang-go, gcc, libc6-dev, make]
env:
  PATH: /home/agent/go/bin
