"""What accepted work goes through: the screen, gate runs, blame, replay and review."""
