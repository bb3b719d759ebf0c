"""Made-up training pairs and their filters, with a file for each source."""
