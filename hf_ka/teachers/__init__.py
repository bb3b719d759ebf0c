"""`Teacher`, and the back ends that load one."""
