"""What the observer costs. `docs/performance.md` has the method and the figures."""
