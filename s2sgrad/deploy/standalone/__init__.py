"""Support code that only exported modules run. `deploy.export.bundling` copies what they use.

An exported module is compiled by Numba's own front end, so as to outlast changes to Numba's
internals, and to stay short. Some of these modules stand in for those of `backends`.
"""
