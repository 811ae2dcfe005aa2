"""Real faults under real load, and a checker of the five promises. `make chaos` runs it."""
