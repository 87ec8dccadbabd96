"""OpenSSH's files: the client config, client keys and known_hosts. Nothing here connects."""
