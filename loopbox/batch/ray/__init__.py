"""A batch's runs on a Ray cluster."""
