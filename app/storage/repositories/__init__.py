"""Queries, one module for each resource. Each takes a connection: the calling service owns the transaction.

Statements on the verification path are module constants, so that SQLAlchemy builds and hashes them once.
"""
