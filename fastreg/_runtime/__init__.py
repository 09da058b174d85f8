"""What the process provides: threads, memory, and a terminal to show progress on."""
