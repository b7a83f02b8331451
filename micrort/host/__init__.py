"""What the machine and the process offer: memory, cores, files and signals."""
