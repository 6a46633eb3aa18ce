# Lets go fetch modules from the proxies in the operator's own GOPROXY.
client: go
methods: [GET, HEAD]
registry: https://proxy.golang.org/
downloads: [https://sum.golang.org/, https://storage.googleapis.com/proxy-golang-org-prod/]
