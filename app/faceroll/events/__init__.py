"""Turns identified faces into stored events, and sends notifications about them."""
