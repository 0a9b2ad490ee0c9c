"""Stand-ins for the parts of torch that no mode sees. Each `install` puts its file's in place."""
