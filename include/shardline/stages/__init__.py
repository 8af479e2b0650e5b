"""The six stages of a build: plan, clean, select, tokenize, check and publish.

Each loads artifacts, calls the pure code, and stores artifacts. Heavy libraries are imported only where there is
work to do, so that an unchanged build is quick.
"""
