"""One stage of a run: screen the teacher, plan, make candidates, and accept or refuse them."""
