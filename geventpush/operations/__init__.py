"""What a user can ask for, written once for the command line, HTTP and the back office."""
