"""Spaces: owners of facts and documents that several users share."""
