"""The SSH connection under `Ssh` and `Cli`: logging in, reconnecting and closing."""
