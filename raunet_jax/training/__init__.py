"""The one trainer: its step, its loop, and what they write."""
