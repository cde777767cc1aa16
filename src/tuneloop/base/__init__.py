"""What every other package uses: errors, settings, IDs, the clock, logs, metrics and limits on outside input."""
