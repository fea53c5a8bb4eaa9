"""The stages of `make gpu`."""
