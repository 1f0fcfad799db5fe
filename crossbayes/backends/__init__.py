"""The adapters to the three libraries, and the reference interpreter. No backend imports another."""
