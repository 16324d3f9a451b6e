"""Models behind a server. `endpoint` says which, and `client.connect` gives one that is ready to ask."""
