import sys

collect_ignore_glob = ['test_*.py'] if sys.version_info < (3, 11) else []  # the `mcp` SDK needs 3.11
