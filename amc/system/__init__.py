"""This machine and this process: the terminal, signals, memory, the cache and the device."""
