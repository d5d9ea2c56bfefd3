"""What any part may need of the machine: child processes, files and progress bars."""
