import pydantic_ai

OURS = pydantic_ai.__version__.endswith('+indie')
"""False under `--against`, where a few features have other names or options."""
