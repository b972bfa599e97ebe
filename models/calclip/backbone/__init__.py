"""The resident frozen models: checkpoints, devices, tokens and towers."""
