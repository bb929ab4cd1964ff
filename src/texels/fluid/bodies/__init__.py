"""Solids in the flow: plain obstacles, and bodies with their shapes, motions and loads."""
