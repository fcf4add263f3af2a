"""The papers' models that train by gradient descent.

Only the studies use them. They depend on the order of learning, and cannot merge or forget.
"""
