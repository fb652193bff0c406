"""The one loop that every way of running an agent is a view of. Start reading at `run.py`."""
