"""The six stages of a build: plan, clean, select, tokenize, check and publish.

Each loads artifacts, calls the pure code, and stores artifacts. Three are packages, whose other modules import heavy
libraries. Those are loaded only when there is work to do, so that an unchanged build is quick.
"""
