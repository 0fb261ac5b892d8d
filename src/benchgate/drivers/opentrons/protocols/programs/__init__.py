"""What runs in Opentrons' environment, which has nothing of benchgate's. Each is loaded by path."""
