"""What `make reference` writes from the tool definitions: their page, and each client's methods.

Nothing here imports a client, so it works whatever state they are in.
"""
