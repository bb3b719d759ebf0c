"""`KATrainer`, its arguments, its collator and its callbacks."""
