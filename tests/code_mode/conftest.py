import sys

collect_ignore_glob = ['test_*.py'] if sys.version_info < (3, 11) else []  # Monty needs 3.11
