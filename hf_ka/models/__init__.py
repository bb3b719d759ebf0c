"""Finding, loading and running models, whatever their family."""
