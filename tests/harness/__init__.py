"""Plays scripted tool calls through an agent, in a scratch home and a network with no way out."""
