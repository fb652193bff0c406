"""The `pai` command, and the chats behind `Agent.to_cli` and `Agent.to_web`."""
