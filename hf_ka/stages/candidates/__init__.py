"""The models that a stage puts forward, with a file for each way of making one."""
