"""The plugin's pages, which the API server serves."""
