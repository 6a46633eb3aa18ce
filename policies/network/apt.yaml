# Lets `apt-get update` and `apt-get download` read the Debian mirror that the operator's own apt uses.
client: apt
methods: [GET, HEAD]
# The release that the images are built from.
suite: trixie
components: [main]
