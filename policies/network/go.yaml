# Lets go fetch modules from the proxies in the operator's own GOPROXY.
client: go
methods: [GET, HEAD]
