"""The numerics of faceroll: arrays in, arrays out."""
