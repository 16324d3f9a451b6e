"""The loop, its tools and its models. Nothing here knows of Docker, files or terminals."""
