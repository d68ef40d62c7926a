"""Everything that uses the network. A file that is in its place is whole, and is never fetched again."""
