"""The stateful half of a replica: models, batches, metrics and feedback."""
