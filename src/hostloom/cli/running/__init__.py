"""Running on hosts for any command: runners, progress, Ctrl-C and the output."""
