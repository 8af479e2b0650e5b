"""What the commands that publish nothing find out. `cli` prints it."""
