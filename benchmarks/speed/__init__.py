"""Speed beside the peers, in alternating rounds. Run it as `make bench`."""
