"""`init="aligned"`: find the old pieces that each new piece translates, and start its row from theirs."""
