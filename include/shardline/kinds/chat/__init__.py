"""Conversations: reading them, and rendering them by a chat template."""
