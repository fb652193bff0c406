"""Runs as workflows of a durable execution engine. Import `durable_exec.dbos` or `durable_exec.temporal`."""
