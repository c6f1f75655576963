"""Running a bundle's graphs as fast as the hardware allows."""
