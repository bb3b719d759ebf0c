"""A file for each kind of teacher."""
