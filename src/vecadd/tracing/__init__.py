"""What launches ask of memory, counted on the simulator."""
