"""What a run leaves for people to read: history, report, model card and the Hub."""
