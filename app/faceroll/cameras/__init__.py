"""Network cameras: their settings, their streams, and the threads that read them."""
