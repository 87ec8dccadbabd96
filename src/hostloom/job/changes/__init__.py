"""How changes reach hosts: dry runs, rollouts in waves, and undoing them."""
