"""Find the source and the target among the columns of a table or the keys of a record."""
