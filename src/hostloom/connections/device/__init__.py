"""`Cli`: commands and configuration at a network device's prompt."""
