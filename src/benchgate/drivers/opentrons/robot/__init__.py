"""The connection to a Flex or an OT-2: over its HTTP API, or to Opentrons' engine in a process."""
