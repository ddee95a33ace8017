"""Postgres, the record of what is true. Each state transition is one function here.

Locks are taken in one order: documents by id, then publications by key, then chunks.
Every time comes from Postgres's clock, so that services need not agree on theirs.
"""
