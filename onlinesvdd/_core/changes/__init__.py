"""The test for a change between two adjacent windows."""
