"""The one HTTP layer under every provider."""
