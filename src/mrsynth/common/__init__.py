"""What every folder uses: errors, typed settings, progress and seeds."""
