"""Two working days on public projects, to count false findings. See README.md."""
