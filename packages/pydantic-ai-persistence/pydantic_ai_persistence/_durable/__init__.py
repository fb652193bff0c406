"""What every engine shares: which parts of a run are steps, and how their results and failures are recorded."""
