"""The `headrace` command line, which is internal to the package.

Each module of commands declares their flags in `add_commands`, beside the functions that run them.
A command imports what it needs when it runs, so that `--help` stays quick.
"""
