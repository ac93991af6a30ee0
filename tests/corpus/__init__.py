"""Real work and planted effects, to measure false alarms and misses. See README.md."""
