"""What each command does, a function a command."""
