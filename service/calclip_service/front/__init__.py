"""The stateless half of a replica: parse, decode, reply. Nothing here imports torch."""
