"""What leaves the machine: the exported files, the model card, and the upload to the Hub."""
