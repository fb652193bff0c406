"""Ready-made tools. Each module needs the extra of its name."""
