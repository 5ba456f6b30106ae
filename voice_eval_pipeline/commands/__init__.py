"""What a command does that is no asset. Internal."""
