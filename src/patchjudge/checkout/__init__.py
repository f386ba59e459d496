"""What a checkout of a Git repository holds, worked out on the host without writing to the repository."""
