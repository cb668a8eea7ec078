"""Each command's options. These modules import nothing slow."""
