"""The checks for a pull request, which has no reference and no hidden tests.

Its own tests and its description say what it is meant to do. Each check asks whether they bear that out, and returns
one whole sentence for the top of the review.
"""
