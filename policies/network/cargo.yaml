# Lets cargo fetch crates from the sparse registry that the operator's own cargo uses.
client: cargo
methods: [GET, HEAD]
